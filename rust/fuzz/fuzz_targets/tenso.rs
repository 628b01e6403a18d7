//! Tenso packets, as files and as they arrive on a stream.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use tensormap::tenso::{Framer, PacketInfo};

/// The length of the first packet, if all of it is there, from a framer that is given only what it asks for.
fn framed_in_steps(stream: &[u8]) -> Option<u64> {
    let (mut framer, mut received) = (Framer::default(), 0);
    loop {
        match framer.needed(stream.get(..received as usize)?).ok()? {
            needed if needed <= received => return Some(needed),
            needed => received = needed,
        }
    }
}

fuzz_target!(|file: &[u8]| -> Corpus {
    let at_once = Framer::default().needed(file).ok().filter(|&length| length <= file.len() as u64);
    assert_eq!(framed_in_steps(file), at_once);
    if let Ok(info) = PacketInfo::parse(file)
        && let Some(body) = info.plain_body()
    {
        let checksum_bytes = if info.has_checksum() { 8 } else { 0 };
        assert_eq!(Framer::default().needed(file).ok(), Some(body.end + checksum_bytes));
        if info.has_sound_checksum(file) {
            tensormap::tenso::decode(std::sync::Arc::new(file.to_vec())).expect("the full decoder agrees");
        }
    }
    tensormap_fuzz::check("tenso", file.to_vec())
});
