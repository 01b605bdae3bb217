//! All that it takes to embed WasmEdge with the plugin.

use std::collections::HashMap;

use anyhow::{Context, Result};
use wasmedge_sdk::plugin::PluginManager;
use wasmedge_sdk::wasi::WasiModule;
use wasmedge_sdk::{Instance, Module, Store};

pub type Vm<'a> = wasmedge_sdk::Vm<'a, Instance>;

const MODULES: [&str; 3] = ["wasmedge_tensorflow", "wasmedge_tensorflowlite", "wasmedge_image"];

/// Loads the plugins from `WASMEDGE_PLUGIN_PATH` and from WasmEdge's own folder. Call it once, before any VM is made.
pub fn load_plugins() -> Result<()> {
    Ok(PluginManager::load(None)?)
}

/// Runs `work` on a new VM that holds `guest`. All that the plugin keeps for the VM is freed when it returns.
pub fn with_vm<T>(guest: &Module, wasi: &mut WasiModule, work: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
    // Instances that are created together, on one thread, share their sessions and limits.
    let create = |name| {
        PluginManager::create_plugin_instance(name, name)
            .with_context(|| format!("the plugin {name} is not loaded: `cargo xtask doctor` tells why"))
    };
    let mut plugins = MODULES.into_iter().map(create).collect::<Result<Vec<_>>>()?;
    let mut imports: HashMap<_, _> = MODULES.map(String::from).into_iter().zip(&mut plugins).collect();
    imports.insert(wasi.name().to_owned(), wasi.as_mut());
    let mut vm = Vm::new(Store::new(None, imports)?);
    vm.register_module(None, guest.clone())?;
    work(&mut vm)
}
