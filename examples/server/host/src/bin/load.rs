use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use server::with_vm;
use wasmedge_sdk::Module;
use wasmedge_sdk::wasi::WasiModule;

/// Runs a guest in many VMs, and prints the process's peak resident memory in KiB. Fails if any guest does.
#[derive(argh::FromArgs)]
struct Args {
    /// how many VMs run at once
    #[argh(positional)]
    threads: usize,
    /// how many VMs each thread runs, one after another
    #[argh(positional)]
    vms: usize,
    /// the folder that the guest sees, as for `wasmedge --dir`
    #[argh(positional)]
    folder: String,
    /// the guest and its arguments
    #[argh(positional, greedy)]
    command: Vec<String>,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    server::load_plugins()?;
    let guest = Module::from_file(None, args.command.first().context("name a guest")?)?;
    thread::scope(|scope| {
        let work = || (0..args.vms).try_for_each(|_| run(&guest, &args));
        let threads: Vec<_> = (0..args.threads).map(|_| scope.spawn(work)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    println!("{}", peak.context("the kernel reports no peak")?.trim());
    Ok(())
}

fn run(guest: &Module, args: &Args) -> Result<()> {
    let command = args.command.iter().map(String::as_str).collect();
    let mut wasi = WasiModule::create(Some(command), None, Some(vec![&args.folder]))?;
    with_vm(guest, vec![wasi.as_mut()], |vm| Ok(vm.run_func(None, "_start", [])?))?;
    ensure!(wasi.exit_code() == 0, "the guest exited with {}", wasi.exit_code());
    Ok(())
}
