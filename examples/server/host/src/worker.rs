//! A thread with a VM of its own.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::{process, thread};

use anyhow::{Context, Result, ensure};
use hyper::StatusCode;
use hyper::body::Bytes;
use server::{Vm, with_vm};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use wasmedge_sdk::wasi::WasiModule;
use wasmedge_sdk::{AsInstance, Module, WasmValue};

/// As much as a main thread has.
const STACK: usize = 8 << 20;

pub struct Job {
    pub photo: Bytes,
    pub reply: oneshot::Sender<Answer>,
    /// Its connection's place, held on so that clients who leave early cannot make the queue grow.
    pub _slot: Arc<OwnedSemaphorePermit>,
}

pub struct Answer {
    pub status: StatusCode,
    pub json: Vec<u8>,
}

/// What all the workers share.
pub struct Pool {
    pub guest: Module,
    pub variables: Vec<String>,
    pub folders: Vec<String>,
    pub jobs: Mutex<Receiver<Job>>,
}

impl Pool {
    /// Returns once the worker has loaded the model. The next one then finds it loaded, and shares its weights.
    pub fn add_worker(self: &Arc<Self>) -> Result<()> {
        let (pool, (loaded, has_loaded)) = (self.clone(), mpsc::channel());
        thread::Builder::new().stack_size(STACK).spawn(move || {
            let signal = || _ = loaded.send(());
            if let Err(error) = pool.work(signal) {
                eprintln!("error: {error:#}");
                process::exit(1);
            }
        })?;
        Ok(has_loaded.recv()?)
    }

    /// Fails only if the model does not load. A guest that traps costs one request, and is replaced.
    fn work(&self, loaded: impl Fn()) -> Result<()> {
        loop {
            let [variables, folders] = [&self.variables, &self.folders].map(|list| list.iter().map(|text| &**text));
            let mut wasi = WasiModule::create(None, Some(variables.collect()), Some(folders.collect()))?;
            let outcome = with_vm(&self.guest, &mut wasi, |vm| {
                let Answer { status, json } = ask(vm, "load")?;
                ensure!(status.is_success(), "the guest cannot use the model: {}", String::from_utf8_lossy(&json));
                loaded();
                Ok(self.serve(vm))
            })?;
            match outcome {
                Ok(()) => return Ok(()),
                Err(trap) => eprintln!("replacing a guest: {trap:#}"),
            }
        }
    }

    fn serve(&self, vm: &mut Vm) -> Result<()> {
        while let Some(Job { photo, reply, _slot }) = self.next_job() {
            let address = call(vm, "resize", Some(photo.len().try_into()?))?;
            vm.active_module_mut().context("no guest")?.get_memory_mut("memory")?.set_data(photo, address)?;
            // The client may have left.
            let _ = reply.send(ask(vm, "classify")?);
        }
        Ok(())
    }

    fn next_job(&self) -> Option<Job> {
        self.jobs.lock().ok()?.recv().ok()
    }
}

fn ask(vm: &mut Vm, function: &str) -> Result<Answer> {
    let status = StatusCode::from_u16(call(vm, function, None)?.try_into()?)?;
    let (address, length) = (call(vm, "address", None)?, call(vm, "length", None)?);
    let json = vm.active_module().context("no guest")?.get_memory_ref("memory")?.get_data(address, length)?;
    Ok(Answer { status, json })
}

fn call(vm: &mut Vm, function: &str, argument: Option<i32>) -> Result<u32> {
    let results = vm.run_func(None, function, argument.map(WasmValue::from_i32))?;
    Ok(results.first().with_context(|| format!("{function} returned nothing"))?.to_i32() as u32)
}
