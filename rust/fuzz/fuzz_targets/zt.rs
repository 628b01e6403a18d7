//! .zt files, with the manifest's hash mended so that changes reach the CBOR decoder.

#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use twox_hash::XxHash3_64;

fn mend_hash(file: &mut [u8]) -> Option<()> {
    let (body, footer) = file.split_last_chunk_mut::<40>()?;
    let words = footer.as_chunks_mut().0;
    let [offset, length] = [0, 1].map(|word| u64::from_le_bytes(words[word]) as usize);
    words[2] = XxHash3_64::oneshot(body.get(offset..)?.get(..length)?).to_le_bytes();
    Some(())
}

fuzz_target!(|file: &[u8]| -> Corpus {
    let mut file = file.to_vec();
    mend_hash(&mut file);
    tensormap_fuzz::check("zt", file)
});
