//! The natives of Kotlin's `NativeRead`: copying reads, which the core plans.
//!
//! A plan borrows its tensor. Kotlin makes, runs and frees it within one counted call on that tensor.

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::slice;
use std::time::Duration;

use jni::objects::{JIntArray, JLongArray, JObject};
use jni::sys::{jint, jlong};
use tensormap::bridge::{Output, Piece, Plan, Slot};
use tensormap::{Error, ErrorKind, Tensor};

use crate::entry::unsigned;
use crate::handle::Handle;
use crate::jvm::{is_interrupted, with_pinned};
use crate::memory::Address;

/// By the codes in `NativeRead`.
const OUTPUTS: [Output; 3] = [Output::Bytes, Output::Floats, Output::Integers];

/// The JVM cannot be asked about an interrupt while an array is pinned, so a long read lets go of it this often.
const LONGEST_PIN: Duration = Duration::from_millis(20);

/// A plan and its slots. They have no locks, since taking one for each piece shows in the time of a row.
struct Planned {
    plan: Plan<'static>,
    first_slot: UnsafeCell<Slot>,
    other_slots: Vec<UnsafeCell<Slot>>,
}

// SAFETY: Kotlin gives each slot to one thread.
unsafe impl Sync for Planned {}

impl Planned {
    fn handle(plan: Plan<'static>) -> Handle<Self> {
        let mut other_slots = Vec::new();
        for number in 1..plan.threads() {
            other_slots.push(Slot::new(number).into());
        }
        Handle::new(Self { plan, first_slot: Slot::new(0).into(), other_slots })
    }

    fn slot(&self, number: usize) -> *mut Slot {
        if number == 0 { self.first_slot.get() } else { self.other_slots[number - 1].get() }
    }
}

impl Deref for Planned {
    type Target = Plan<'static>;

    fn deref(&self) -> &Self::Target {
        &self.plan
    }
}

natives! {
    object NativeRead;

    fn readRange(_, tensor: Handle<Tensor>, output: jint, first: jlong, count: jint, dst: jlong) -> () {
        let plan = Plan::range(&tensor, OUTPUTS[output as usize], first as u64, unsigned(count)?)?;
        // SAFETY: Kotlin has checked `count` against the buffer, and lends it to this call alone.
        Ok(plan.fill(unsafe { room_at(&plan, dst as *mut u8) })?)
    }

    fn planRange(_, tensor: Handle<Tensor>, output: jint, first: jlong, count: jint) -> Handle<Planned> {
        // SAFETY: Kotlin frees the plan before it ends its call on the tensor.
        let tensor = unsafe { borrow_for_plan(&tensor) };
        Ok(Planned::handle(Plan::range(tensor, OUTPUTS[output as usize], first as u64, unsigned(count)?)?))
    }

    fn planIntRows(env, tensor: Handle<Tensor>, rows: JIntArray<'local>) -> Handle<Planned> {
        // SAFETY: as in `planRange`.
        let tensor = unsafe { borrow_for_plan(&tensor) };
        let mut numbers = vec![0; rows.len(env)?];
        rows.get_region(env, 0, &mut numbers)?;
        Ok(Planned::handle(Plan::rows(tensor, numbers.into_iter().map(|row| row as u64).collect())?))
    }

    fn planLongRows(env, tensor: Handle<Tensor>, rows: JLongArray<'local>) -> Handle<Planned> {
        // SAFETY: as in `planRange`.
        let tensor = unsafe { borrow_for_plan(&tensor) };
        let mut numbers = vec![0u64; rows.len(env)?];
        rows.get_region(env, 0, bytemuck::cast_slice_mut(&mut numbers))?;
        Ok(Planned::handle(Plan::rows(tensor, numbers.into())?))
    }

    fn threads(_, plan: Handle<Planned>) -> jint {
        Ok(plan.threads().try_into().unwrap_or(jint::MAX))
    }

    fn fill(_, plan: Handle<Planned>, dst: jlong) -> () {
        // SAFETY: Kotlin has checked the plan's count against the buffer, and lends it to this call alone.
        Ok(plan.fill(unsafe { room_at(&plan, dst as *mut u8) })?)
    }

    fn fillPinned(raw, plan: Handle<Planned>, dst: JObject<'local>, dst_offset: jint) -> bool {
        if !plan.suits_pinning() {
            return Ok(false);
        }
        let skipped_bytes = unsigned::<usize>(dst_offset)? * plan.output().item_bytes();
        // SAFETY: `dst` is an array of the plan's items, against which Kotlin has checked the offset and the count. The core
        // reaches JNI only through upcalls.
        let fill = || unsafe {
            with_pinned(raw, &dst, |start| plan.fill_for(room_at(&plan, start.add(skipped_bytes)), Some(LONGEST_PIN)))
        };
        while !fill()?? {
            if is_interrupted() {
                return Err(Error::new(ErrorKind::Interrupted, "the call was interrupted").into());
            }
        }
        Ok(true)
    }

    fn pinsInPlace(raw, array: JObject<'local>) -> bool {
        // SAFETY: Kotlin passes a primitive array, and critical sections may nest.
        unsafe { with_pinned(raw, &array, |first| with_pinned(raw, &array, |second| first == second)) }?
    }

    fn nextPiece(_, plan: Handle<Planned>, slot: jint, scratch: Address<u8>, scratch_bytes: jint) -> jlong {
        // SAFETY: Kotlin lends the scratch to this slot alone.
        let scratch = unsafe { scratch.slice(scratch_bytes) };
        // SAFETY: Kotlin gives each slot to one thread.
        let slot = unsafe { &mut *plan.slot(unsigned(slot)?) };
        let piece = plan.next_piece(slot, scratch)?;
        Ok(piece.map_or(0, |Piece { place, count }| (place as jlong) << 32 | count as jlong))
    }
}

/// # Safety
///
/// The result must not be used once the tensor has been freed.
unsafe fn borrow_for_plan(tensor: &Tensor) -> &'static Tensor {
    // SAFETY: the caller vouches for the lifetime.
    unsafe { &*std::ptr::from_ref(tensor) }
}

/// # Safety
///
/// There is room for the plan's items at `dst`, which nothing else touches while the result is used.
unsafe fn room_at<'call>(plan: &Plan<'_>, dst: *mut u8) -> &'call mut [u8] {
    assert!(!dst.is_null());
    // SAFETY: the caller vouches for the memory, and any bits are valid bytes.
    unsafe { slice::from_raw_parts_mut(dst, plan.count() * plan.output().item_bytes()) }
}
