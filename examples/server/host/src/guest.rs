//! A guest in its VM, and the calls to it. `examples/server/guest` is the other side.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hyper::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use server::{Vm, with_vm};
use server_messages::Description;
use wasmedge_sdk::config::{CommonConfigOptions, ConfigBuilder};
use wasmedge_sdk::error::{CoreError, CoreExecutionError};
use wasmedge_sdk::wasi::WasiModule;
use wasmedge_sdk::{AsInstance, CallingFrame, ImportObjectBuilder, Instance, LogManager, Module, RunMode, WasmValue};

use crate::reply::{Failure, fail};

/// Takes a piece of a reply, and says whether the client is still there.
type Listener = Box<dyn FnMut(String) -> bool>;

thread_local!(static LISTENER: RefCell<Option<Listener>> = RefCell::default());

/// All that it takes to start a guest.
pub struct Recipe {
    module: Module,
    variables: Vec<String>,
    folders: Vec<String>,
}

impl Recipe {
    pub fn new(guest: &Path) -> Result<Self> {
        // A guest that `wasmedge compile` has not seen is interpreted, which deserves no warning.
        LogManager::log_error_info();
        let config = ConfigBuilder::new(CommonConfigOptions::default().run_mode(RunMode::Aot)).build()?;
        let module = Module::from_file(Some(&config), guest);
        let module = module.with_context(|| format!("cannot load {}", guest.display()))?;
        Ok(Self { module, variables: Vec::new(), folders: Vec::new() })
    }

    pub fn set(&mut self, variable: &str, value: impl Display) {
        self.variables.push(format!("{variable}={value}"));
    }

    /// Lets the guest read the folder of `file`, and gives it the file's path in `variable`.
    pub fn grant(&mut self, variable: &str, file: &Path) -> Result<()> {
        let file = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
        let (folder, name) = file.parent().zip(file.file_name()).context("the root folder is no file")?;
        self.folders.push(format!("/{variable}:{}:readonly", folder.display()));
        self.set(variable, format_args!("/{variable}/{}", name.display()));
        Ok(())
    }

    /// Runs `work` on a new guest that has loaded the model.
    pub fn with_guest<T>(&self, work: impl FnOnce(&mut Guest, Description) -> T) -> Result<T> {
        let [variables, folders] = [&self.variables, &self.folders].map(|list| list.iter().map(|text| &**text));
        let mut wasi = WasiModule::create(None, Some(variables.collect()), Some(folders.collect()))?;
        let mut own = ImportObjectBuilder::new("server", ())?;
        own.with_func::<(i32, i32), i32>("emit", emit)?;
        with_vm(&self.module, vec![wasi.as_mut(), &mut own.build()], |vm| {
            let mut guest = Guest { vm, trap: None };
            let description = guest.load(self.module.get_export("describe").is_some()).map_err(|failure| {
                let cause = guest.trap.take().unwrap_or_else(|| anyhow!(failure.message));
                cause.context("the guest cannot use the model")
            })?;
            Ok(work(&mut guest, description))
        })
    }
}

pub struct Guest<'a, 'vm> {
    vm: &'a mut Vm<'vm>,
    /// Why the guest is no longer fit for use.
    pub trap: Option<anyhow::Error>,
}

impl Guest<'_, '_> {
    /// Calls a function that takes and gives bytes.
    pub fn call(&mut self, function: &str, request: &[u8]) -> Result<(StatusCode, Vec<u8>), Failure> {
        self.exchange(function, request).map_err(|trap| {
            self.trap = Some(trap);
            fail!(INTERNAL_SERVER_ERROR, "the guest failed")
        })
    }

    /// Calls a function that takes and gives [messages](server_messages).
    pub fn ask<T: DeserializeOwned>(&mut self, function: &str, request: &impl Serialize) -> Result<T, Failure> {
        let garbled = |error| fail!(INTERNAL_SERVER_ERROR, "the host and the guest do not agree: {error}");
        let (status, answer) = self.call(function, &postcard::to_allocvec(request).map_err(garbled)?)?;
        if status.is_success() {
            return postcard::from_bytes(&answer).map_err(garbled);
        }
        let error = serde_json::from_slice::<Value>(&answer).ok().and_then(|json| Some(json["error"].as_str()?.into()));
        Err(Failure { status, message: error.unwrap_or_else(|| String::from_utf8_lossy(&answer).into()) })
    }

    /// Hands `listener` whatever the guest emits during `work`.
    pub fn listen<T>(
        &mut self,
        listener: impl FnMut(String) -> bool + 'static,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        LISTENER.set(Some(Box::new(listener)));
        let outcome = work(self);
        LISTENER.take();
        outcome
    }

    /// A guest that does not describe itself only classifies.
    fn load(&mut self, has_description: bool) -> Result<Description, Failure> {
        self.ask::<()>("load", &())?;
        if has_description { self.ask("describe", &()) } else { Ok(Description::default()) }
    }

    fn exchange(&mut self, function: &str, request: &[u8]) -> Result<(StatusCode, Vec<u8>)> {
        let address = self.run("resize", Some(request.len().try_into()?))?;
        if !request.is_empty() {
            self.vm.active_module_mut().context("no guest")?.get_memory_mut("memory")?.set_data(request, address)?;
        }
        let status = StatusCode::from_u16(self.run(function, None)?.try_into()?)?;
        let (address, length) = (self.run("address", None)?, self.run("length", None)?);
        Ok((status, self.vm.active_module().context("no guest")?.get_memory_ref("memory")?.get_data(address, length)?))
    }

    fn run(&mut self, function: &str, argument: Option<i32>) -> Result<u32> {
        let results = self.vm.run_func(None, function, argument.map(WasmValue::from_i32))?;
        Ok(results.first().with_context(|| format!("{function} returned nothing"))?.to_i32() as u32)
    }
}

fn emit(
    _: &mut (),
    _: &mut Instance,
    frame: &mut CallingFrame,
    span: Vec<WasmValue>,
) -> Result<Vec<WasmValue>, CoreError> {
    let read = || frame.memory_ref(0)?.get_data(span.first()?.to_i32() as u32, span.last()?.to_i32() as u32).ok();
    let text = read().ok_or(CoreError::Execution(CoreExecutionError::MemoryOutOfBounds))?;
    let tell = |listener: &mut Listener| listener(String::from_utf8_lossy(&text).into());
    let is_heard = LISTENER.with_borrow_mut(|listener| listener.as_mut().is_some_and(tell));
    Ok(vec![WasmValue::from_i32(is_heard.into())])
}
