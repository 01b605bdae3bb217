//! Which CPU a thread runs on.
//!
//! Linux often wakes a thread on the CPU of its waker, most of all in a virtual machine, and never moves one that is
//! soon asleep again. A worker left there would be no help to its caller for good.

pub(crate) use system::{current_cpu, leave_cpu};

#[cfg(target_os = "linux")]
mod system {
    use std::ffi::c_int;

    type CpuSet = [usize; 1024 / usize::BITS as usize];

    unsafe extern "C" {
        safe fn sched_getcpu() -> c_int;
        fn sched_getaffinity(thread: c_int, size: usize, set: *mut CpuSet) -> c_int;
        fn sched_setaffinity(thread: c_int, size: usize, set: *const CpuSet) -> c_int;
    }

    pub fn current_cpu() -> Option<usize> {
        // Miri lacks the call. With every thread on one CPU, it checks the others.
        if cfg!(miri) { Some(0) } else { sched_getcpu().try_into().ok() }
    }

    /// Moves this thread to another of its allowed CPUs, if it has one, and leaves it free to come back.
    pub fn leave_cpu(cpu: usize) {
        let (mut allowed, bits) = (CpuSet::default(), usize::BITS as usize);
        // SAFETY: each call is given a set of the stated size. Thread zero is this one.
        unsafe {
            if cpu / bits < allowed.len() && sched_getaffinity(0, size_of::<CpuSet>(), &mut allowed) == 0 {
                let mut others = allowed;
                others[cpu / bits] &= !(1 << (cpu % bits));
                if sched_setaffinity(0, size_of::<CpuSet>(), &others) == 0 {
                    sched_setaffinity(0, size_of::<CpuSet>(), &allowed);
                }
            }
        }
    }

    #[test]
    fn leaving_a_cpu_keeps_the_threads_affinity() {
        let allowed = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
        };
        let before = allowed();
        [current_cpu().unwrap(), 5000].into_iter().for_each(leave_cpu);
        assert_eq!(allowed(), before);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current_cpu() -> Option<usize> {
        None
    }

    pub fn leave_cpu(_: usize) {}
}
