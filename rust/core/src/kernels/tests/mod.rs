//! Every back end that this CPU has, beside the scalar one. `dtype::tests` compares the decoders.

mod encoders;
mod products;
mod routines;

fn noise(random: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.u8(..)).collect()
}
