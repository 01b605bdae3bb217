//! The life of an instance, from its descriptor to its deletion. `cargo xtask miri` also finds leaks here.

use super::ffi::PAGE_SIZE;
use super::stand_in::{Instance, Memory};
use super::*;
use crate::error::Kind;

/// The address of the last word in a memory of one page.
const LAST: u64 = PAGE_SIZE as u64 - 4;
const OK: Option<u128> = Some(0);
const BAD_POINTER: Option<u128> = Some(Kind::BadPointer as u128);

// `PLUGINS` would replace the test harness's panic hook.
static LITE: LazyLock<Plugin> = LazyLock::new(|| Plugin::new(Module::Lite));
static TENSORFLOW: LazyLock<Plugin> = LazyLock::new(|| Plugin::new(Module::TensorFlow));

impl Memory {
    fn new(pages: usize) -> Self {
        Self { bytes: vec![0; pages * PAGE_SIZE], is_shared: false }
    }

    fn word(&self, address: u64) -> u64 {
        u32::from_le_bytes(*self.bytes[address as usize..].first_chunk().unwrap()).into()
    }
}

/// The record of the latest failure, which ends with its message.
fn last_error(instance: &Instance) -> String {
    let mut memory = Memory::new(1);
    assert_eq!(instance.call("tract_last_error", Some(&mut memory), &[0, LAST, LAST]), OK);
    String::from_utf8_lossy(&memory.bytes[..memory.word(LAST) as usize]).into_owned()
}

#[test]
fn a_call_reaches_all_of_the_memory_as_it_is_now_and_no_more() {
    let (lite, mut memory) = (Instance::new(&LITE.descriptor), Memory::new(1));
    assert_eq!(lite.name, "wasmedge_tensorflowlite");
    memory.bytes[5..9].copy_from_slice(b"TFL3");
    assert_eq!(lite.call("tract_detect_format", Some(&mut memory), &[1, 8, LAST]), OK);
    assert_eq!(memory.word(LAST), 1);

    for arguments in [[1, 8, LAST + 1], [LAST, 8, 0], [u32::MAX.into(), 8, 0]] {
        assert_eq!(lite.call("tract_detect_format", Some(&mut memory), &arguments), BAD_POINTER);
        assert!(last_error(&lite).contains("outside the guest's memory of 65536 bytes"));
    }

    // The memory grows, and moves.
    memory.bytes = memory.bytes.repeat(2);
    assert_eq!(lite.call("tract_detect_format", Some(&mut memory), &[1, 8, LAST + 1]), OK);
    assert_eq!(memory.word(LAST + 1), 1);

    // A 64-bit parameter and no result, and then a 64-bit result.
    assert_eq!(lite.call("wasmedge_tensorflowlite_delete_session", Some(&mut memory), &[u64::MAX]), None);
    assert_eq!(lite.call("wasmedge_tensorflowlite_create_session", Some(&mut memory), &[LAST, 1 << 20]), Some(0));
}

#[test]
fn a_missing_empty_or_shared_memory_is_refused() {
    let lite = Instance::new(&LITE.descriptor);
    let shared = Memory { is_shared: true, ..Memory::new(1) };
    for (mut memory, cause) in [(None, "no memory"), (Some(shared), "is shared"), (Some(Memory::new(0)), "no memory")] {
        assert_eq!(lite.call("tract_upload_create", memory.as_mut(), &[0]), BAD_POINTER);
        assert!(last_error(&lite).contains(cause), "{cause}");
    }
}

#[test]
fn a_vms_state_outlives_the_first_of_its_instances() {
    let ([lite, tensorflow], mut memory) =
        ([&LITE, &TENSORFLOW].map(|plugin| Instance::new(&plugin.descriptor)), Memory::new(1));
    assert_eq!(lite.call("tract_upload_create", Some(&mut memory), &[0]), OK);
    let append = [memory.word(0), 0, 0, 8, 100];
    assert_eq!(tensorflow.call("tract_upload_append", Some(&mut memory), &append), OK);
    drop(lite);
    // The upload is left for the last instance to free.
    assert_eq!(tensorflow.call("tract_upload_append", Some(&mut memory), &append), OK);
}
