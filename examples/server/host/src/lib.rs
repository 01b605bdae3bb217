//! All that it takes to embed WasmEdge with the plugin.

use std::collections::HashMap;

use anyhow::{Context, Result};
use wasmedge_sdk::plugin::PluginManager;
use wasmedge_sdk::vm::SyncInst;
use wasmedge_sdk::{Module, Store};

pub type Vm<'a> = wasmedge_sdk::Vm<'a, dyn SyncInst>;

const MODULES: [&str; 3] = ["wasmedge_tensorflow", "wasmedge_tensorflowlite", "wasmedge_image"];

/// Loads the plugins from `WASMEDGE_PLUGIN_PATH` and from WasmEdge's own folder. Call it once, before any VM is made.
pub fn load_plugins() -> Result<()> {
    Ok(PluginManager::load(None)?)
}

/// Runs `work` on a new VM that holds `guest`, which imports from the plugin and from `own`, such as WASI. All that the
/// plugin keeps for the VM is freed when it returns.
pub fn with_vm<T>(
    guest: &Module,
    own: Vec<&mut (dyn SyncInst + 'static)>,
    work: impl FnOnce(&mut Vm) -> Result<T>,
) -> Result<T> {
    // Instances that are created together, on one thread, share their sessions and limits.
    let create = |name| {
        PluginManager::create_plugin_instance(name, name)
            .with_context(|| format!("the plugin {name} is not loaded: `cargo xtask doctor` tells why"))
    };
    let mut plugins = MODULES.into_iter().map(create).collect::<Result<Vec<_>>>()?;
    let mut imports = HashMap::new();
    for instance in plugins.iter_mut().map(|plugin| plugin as &mut dyn SyncInst).chain(own) {
        imports.insert(instance.name().unwrap_or_default(), instance);
    }
    let mut vm = Vm::new(Store::new(None, imports)?);
    vm.register_module(None, guest.clone())?;
    work(&mut vm)
}
