//! The plugin's side of `cargo xtask bench`: `bench SECONDS MODEL [INPUT_NAME INPUT_FILE]... -- OUTPUT_NAME...`.
//!
//! It stops for a line of input before and after the work, so that its memory can be measured from outside.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use wasmedge_tract_guest::TFLiteSession;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let parts: Vec<_> = arguments.split(|argument| argument == "--").collect();
    let [[seconds, model, inputs @ ..], outputs] = parts[..] else { return Err("wrong arguments".into()) };
    let (budget, model) = (Duration::from_secs_f64(seconds.parse()?), fs::read(model)?);
    let inputs =
        inputs.chunks_exact(2).map(|pair| Ok((&pair[0], fs::read(&pair[1])?))).collect::<io::Result<Vec<_>>>()?;
    let infer = |session: &mut TFLiteSession| {
        inputs.iter().for_each(|(name, bytes)| _ = session.add_input(name, bytes));
        session.run();
        outputs.iter().map(|name| session.get_output::<u8>(name).len()).sum::<usize>()
    };
    report("ready")?;

    let start = Instant::now();
    let mut session = TFLiteSession::new(&model);
    if infer(&mut session) == 0 {
        return Err("the model gave no output".into());
    }
    let (cold, mut times) = (start.elapsed(), Vec::new());
    while times.len() < 5 || (times.len() < 200 && start.elapsed() < cold + budget) {
        let before = Instant::now();
        infer(&mut session);
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(report(&format!("{} {}", times[times.len() / 2].as_secs_f64(), cold.as_secs_f64()))?)
}

fn report(line: &str) -> io::Result<()> {
    println!("{line}");
    io::stdin().read_line(&mut String::new()).map(drop)
}
