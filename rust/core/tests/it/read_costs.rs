//! What reads cost, counted in the bytes that they fetch and the objects that they keep. Nothing here is timed.

use std::fs;
use std::io::{Read, Write};
use std::sync::Arc;

use fastrand::Rng;
use tensormap::bridge::{Plan, Slot};
use tensormap::{Checkpoint, DType, tenso};

use crate::support::*;

fn small_numbers(count: usize) -> Vec<u8> {
    let mut random = Rng::with_seed(1);
    (0..count).map(|_| random.u8(..16)).collect()
}

/// A zip archive of one deflated member.
pub fn deflated_npz(array: &[u8]) -> Vec<u8> {
    let mut stored = Vec::new();
    flate2::read::DeflateEncoder::new(array, flate2::Compression::fast()).read_to_end(&mut stored).unwrap();
    let words =
        |numbers: &[usize]| numbers.iter().flat_map(|number| (*number as u32).to_le_bytes()).collect();
    let sizes: Vec<u8> = words(&[crc32fast::hash(array) as usize, stored.len(), array.len(), "a.npy".len()]);
    let member = [&[20, 0, 0, 0, 8, 0, 0, 0, 0, 0][..], &sizes].concat();
    let local = [b"PK\x03\x04", &member[..], b"a.npy", &stored].concat();
    let central = [&b"PK\x01\x02\x14\0"[..], &member, &[0; 14], b"a.npy"].concat();
    let place: Vec<u8> = words(&[central.len(), local.len()]);
    [&local[..], &central, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", &place, &[0, 0]].concat()
}

#[test]
#[cfg(feature = "numpy")]
fn any_number_of_random_rows_of_a_deflated_array_take_one_pass() {
    let npz = deflated_npz(&npy("|u1", false, &[200, 10_000], &small_numbers(2_000_000)));
    let mut random = Rng::with_seed(2);
    for count in [41, 500] {
        let rows: Vec<_> = (0..count).map(|_| random.u64(..200)).collect();
        let (checkpoint, source) = Counting::open(npz.clone());
        let tensor = checkpoint.tensor("a").unwrap();
        let at_once = source.passes(|| tensor.gather_rows(&rows, &mut vec![0.0; count * 10_000]).unwrap());

        let (checkpoint, source) = Counting::open(npz.clone());
        let tensor = checkpoint.tensor("a").unwrap();
        let plan = Plan::rows(&tensor, rows.into()).unwrap();
        let mut scratch = vec![0f32; Plan::SCRATCH_BYTES / 4];
        let in_pieces = source.passes(|| {
            let mut slot = Slot::new(0);
            while plan.next_piece(&mut slot, bytemuck::cast_slice_mut(&mut scratch)).unwrap().is_some() {}
        });
        assert!(at_once <= 1.0 && in_pieces <= 1.0, "{count} rows take {at_once} and {in_pieces} passes");
    }
}

#[test]
fn compressed_tensors_that_are_read_in_turns_are_each_decoded_once() {
    const BYTES: usize = 2 << 20;
    let names = ["a", "b", "c", "d", "e"];
    let shape = [BYTES as u64];
    let members = names.map(|name| (name, DType::U8, &shape[..]));
    let mut encoder = tenso::Options::new().compress(true).bundle(&members, Vec::new()).unwrap();
    let values = small_numbers(BYTES);
    names.iter().for_each(|_| encoder.write_all(&values).unwrap());
    let (checkpoint, source) = Counting::open(encoder.finish().unwrap());
    let tensors = names.map(|name| checkpoint.tensor(name).unwrap());

    let mut piece = vec![0; 64 << 10];
    let passes = source.passes(|| {
        for offset in (0..BYTES).step_by(piece.len()) {
            for tensor in &tensors {
                tensor.read_bytes(offset as u64, &mut piece).unwrap();
                assert!(piece == values[offset..][..piece.len()]);
            }
        }
    });
    assert!(passes < 1.01, "{passes} passes");
}

#[test]
#[cfg(feature = "hdf5")]
fn a_chunk_that_was_decoded_serves_the_next_load_of_its_tensor() {
    let path = sound_checkpoint_in(&fixtures().join("hdf5/filtered-latest")).unwrap();
    let (checkpoint, source) = Counting::open(fs::read(path).unwrap());
    for info in checkpoint.tensors().unwrap() {
        let load_and_read = || checkpoint.tensor(info.name()).unwrap().read_bytes(0, &mut [0]).unwrap();
        assert!(source.passes(load_and_read) > 0.0, "{info:?}");
        assert_eq!(source.passes(load_and_read), 0.0, "{info:?}");
    }
}

#[test]
#[cfg(feature = "numpy")]
fn long_rows_of_a_transposed_matrix_fill_a_tile_only_when_they_come_in_order() {
    const ROWS: u64 = 100;
    const LENGTH: usize = 16_384;
    let matrix = npy("<f4", true, &[ROWS, LENGTH as u64], &vec![1; 4 * ROWS as usize * LENGTH]);
    let (checkpoint, source) = Counting::open(matrix);
    let mut row = vec![0.0; LENGTH];
    let mut read = |number| checkpoint.tensor("tensor").unwrap().gather_rows(&[number], &mut row).unwrap();
    let at_random = source.passes(|| [70, 3, 41].into_iter().for_each(&mut read));
    assert!(at_random < 0.04, "{at_random} passes");
    let in_order = source.passes(|| (0..ROWS).for_each(&mut read));
    assert!(in_order < 1.04, "{in_order} passes");
}

#[test]
fn a_checkpoint_that_is_dropped_without_closing_frees_its_source() {
    // Sparse tensors with compressed parts are the hard case: what the cache holds for them has readers of its own.
    let mut files = vec![sparse_packet_with_compressed_parts()];
    for case in format_cases(&fixtures()) {
        files.extend(sound_checkpoint_in(&case).and_then(|path| fs::read(path).ok()));
    }
    let mut opened = 0;
    for (number, bytes) in files.into_iter().enumerate() {
        let source = Arc::new(bytes);
        let Ok(checkpoint) = Checkpoint::from_source("dropped", source.clone()) else { continue };
        for info in checkpoint.tensors().unwrap() {
            let outcome = checkpoint.tensor(info.name()).unwrap().read_bytes(0, &mut [0]);
            assert!(outcome.is_ok() || number > 0);
        }
        drop(checkpoint);
        assert_eq!(Arc::strong_count(&source), 1, "file {number}");
        opened += 1;
    }
    assert!(opened > 100);
}

/// The fixture's COO packet, with each of its three dense packets written again as LZ4.
fn sparse_packet_with_compressed_parts() -> Vec<u8> {
    let plain = fs::read(sound_checkpoint_in(&fixtures().join("tenso/v4-coo")).unwrap()).unwrap();
    // The header, and a shape of two.
    let (start, mut rest) = plain.split_at(10 + 2 * 4);
    let mut packet = start.to_vec();
    while let Some((length, after)) = rest.split_first_chunk() {
        let (member, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        let part = tenso::decode(Arc::new(member.to_vec())).unwrap().tensor("tensor").unwrap();
        let mut encoder =
            tenso::Options::new().compress(true).dense(part.dtype(), part.shape(), Vec::new()).unwrap();
        encoder.write_all(&bytes_of(&part)).unwrap();
        let compressed = encoder.finish().unwrap();
        packet.extend((compressed.len() as u32).to_le_bytes());
        packet.extend(compressed);
        rest = after;
    }
    packet
}
