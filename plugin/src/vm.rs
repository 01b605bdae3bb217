//! The state that one VM's module instances share, and how they find each other.
//!
//! WasmEdge does not tell a new module instance which VM it is for. Two facts identify it together: a VM's instances
//! are created one after another on one thread, and are called by one executor. Either alone could join two VMs: an
//! embedder may create instances for several in any order, and an executor's address may be reused.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use wasmedge_tract_abi::Module;
use wasmedge_tract_engine::{Budget, Session, Stream};
use wasmedge_tract_generation::LanguageModel;

use crate::error::Result;
use crate::function::Failure;
use crate::handles::Handles;
use crate::model::own::chat::GuestChat;
use crate::model::own::sound::Sound;
use crate::model::own::text::GuestTokenizer;
use crate::model::wasi_nn::Graph;
use crate::model::{GuestSession, Upload};
use crate::settings::settings;

/// All that the plugin holds for one VM. It is dropped with the last of the VM's module instances.
pub struct Vm {
    pub budget: Budget,
    pub sessions: Handles<GuestSession>,
    pub streams: Handles<Stream>,
    pub uploads: Handles<Upload>,
    pub background_runs: Arc<()>,
    pub graphs: Handles<Graph>,
    pub tokenizers: Handles<GuestTokenizer>,
    pub language_models: Handles<Arc<LanguageModel>>,
    pub chats: Handles<GuestChat>,
    pub sounds: Handles<Sound>,
    pub last_failure: Option<Failure>,
}

impl Default for Vm {
    fn default() -> Self {
        Self {
            budget: settings().budget(),
            sessions: Handles::new("session"),
            streams: Handles::new("stream"),
            uploads: Handles::new("upload"),
            background_runs: Arc::default(),
            graphs: Handles::new("graph"),
            tokenizers: Handles::new("tokenizer"),
            language_models: Handles::new("language model"),
            chats: Handles::new("chat"),
            sounds: Handles::new("sound"),
            last_failure: None,
        }
    }
}

impl Vm {
    /// The engine's side of a session, once any background run of it has ended.
    pub fn session(&mut self, handle: u32) -> Result<&mut Session> {
        self.sessions.get_mut(handle)?.idle()
    }
}

/// Module instances that were created together.
#[derive(Default)]
struct Batch {
    modules: Vec<Module>,
    by_executor: Vec<(usize, Weak<Mutex<Vm>>)>,
}

/// A module instance's way to its [`Vm`].
pub struct Membership {
    batch: Arc<Mutex<Batch>>,
    vm: OnceLock<Arc<Mutex<Vm>>>,
}

impl Membership {
    /// Joins this thread's latest batch, unless that has such a module already or has been put to use.
    pub fn new(module: Module) -> Self {
        thread_local!(static LATEST: RefCell<Weak<Mutex<Batch>>> = RefCell::default());
        let is_open = |batch: &Arc<Mutex<Batch>>| {
            let batch = lock(batch);
            batch.by_executor.is_empty() && !batch.modules.contains(&module)
        };
        let batch = LATEST.with_borrow(Weak::upgrade).filter(is_open).unwrap_or_default();
        lock(&batch).modules.push(module);
        LATEST.set(Arc::downgrade(&batch));
        Self { batch, vm: OnceLock::new() }
    }

    /// The state of this instance's VM. The executor that makes the first call settles which VM that is.
    pub fn vm(&self, executor: impl FnOnce() -> usize) -> MutexGuard<'_, Vm> {
        lock(self.vm.get_or_init(|| {
            let (executor, mut batch) = (executor(), lock(&self.batch));
            let shared = batch.by_executor.iter().filter(|(key, _)| *key == executor).find_map(|(_, vm)| vm.upgrade());
            let vm = shared.unwrap_or_default();
            batch.by_executor.push((executor, Arc::downgrade(&vm)));
            vm
        }))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use Module::{Image, Lite, TensorFlow};

    use super::*;

    fn state(member: &Membership, executor: usize) -> *const Vm {
        &*member.vm(|| executor)
    }

    #[test]
    fn the_modules_of_one_vm_share_its_state() {
        let [a, b, c] = [TensorFlow, Lite, Image].map(Membership::new);
        assert_eq!([state(&c, 1), state(&b, 1)], [state(&a, 1); 2]);
    }

    #[test]
    fn vms_whose_executors_had_one_address_stay_apart() {
        let [a1, b1, a2, b2] = [TensorFlow, Lite, TensorFlow, Lite].map(Membership::new);
        assert_ne!(state(&a1, 1), state(&b2, 1));
        assert_eq!([state(&b1, 1), state(&a2, 1)], [state(&a1, 1), state(&b2, 1)]);
    }

    #[test]
    fn instances_made_together_for_two_vms_stay_apart() {
        let [a, b] = [TensorFlow, Lite].map(Membership::new);
        assert_ne!(state(&a, 1), state(&b, 2));
    }

    #[test]
    fn a_vm_in_use_takes_no_further_modules() {
        let a = Membership::new(TensorFlow);
        let first = state(&a, 1);
        assert_ne!(state(&Membership::new(Lite), 1), first);
    }

    #[test]
    fn the_state_dies_with_the_last_instance() {
        let [a, b] = [TensorFlow, Lite].map(Membership::new);
        assert_eq!(state(&a, 1), state(&b, 1));
        let vm = Arc::downgrade(a.vm.get().unwrap());
        drop(a);
        assert!(vm.upgrade().is_some());
        drop(b);
        assert!(vm.upgrade().is_none());
    }
}
