//! The plugin's side of `cargo xtask bench`:
//! `bench SECONDS MODEL [INPUT_NAME INPUT_FILE TYPE:SIDE,...]... -- OUTPUT_NAME...`.
//!
//! It stops for a line of input before and after the work, so that its memory can be measured from outside.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use wasmedge_tract_guest::{Session, TFLiteSession, TensorType};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Feed<'a> = Box<dyn Fn(&mut Session) -> Result<()> + 'a>;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let parts: Vec<_> = arguments.split(|argument| argument == "--").collect();
    let [[seconds, path, inputs @ ..], outputs] = parts[..] else { return Err("wrong arguments".into()) };
    let (budget, model) = (Duration::from_secs_f64(seconds.parse()?), fs::read(path)?);
    let inputs = inputs.as_chunks().0.iter().map(|[name, file, form]| Ok((name, fs::read(file)?, form)));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    if path.ends_with(".tflite") {
        let infer = |session: &mut TFLiteSession| {
            inputs.iter().for_each(|(name, bytes, _)| _ = session.add_input(name, bytes));
            session.run();
            Ok(outputs.iter().map(|name| session.get_output::<u8>(name).len()).sum())
        };
        return time(budget, || Ok(TFLiteSession::new(&model)), infer);
    }
    let feeds = inputs.iter().map(|(name, bytes, form)| feed(name, bytes, form)).collect::<Result<Vec<_>>>()?;
    let infer = |session: &mut Session| {
        feeds.iter().try_for_each(|feed| feed(session))?;
        session.try_run()?;
        outputs.iter().map(|name| Ok(session.dequantized(name.as_str())?.len())).sum()
    };
    time(budget, || Ok(Session::from_bytes(&model)?), infer)
}

fn feed<'a>(name: &'a str, bytes: &[u8], form: &str) -> Result<Feed<'a>> {
    fn typed<'a, T: TensorType, const N: usize>(
        name: &'a str,
        bytes: &[u8],
        shape: Vec<usize>,
        from: fn([u8; N]) -> T,
    ) -> Feed<'a> {
        let values: Vec<T> = bytes.as_chunks().0.iter().copied().map(from).collect();
        Box::new(move |session| Ok(session.set_input_with_shape(name, &values, &shape)?))
    }
    let (dtype, sides) = form.split_once(':').ok_or("expected TYPE:SIDE,...")?;
    let shape = sides.split_terminator(',').map(|side| Ok(side.parse()?)).collect::<Result<_>>()?;
    Ok(match dtype {
        "float32" => typed(name, bytes, shape, f32::from_le_bytes),
        "int32" => typed(name, bytes, shape, i32::from_le_bytes),
        "int64" => typed(name, bytes, shape, i64::from_le_bytes),
        "int8" => typed(name, bytes, shape, i8::from_le_bytes),
        "uint8" => typed(name, bytes, shape, u8::from_le_bytes),
        "bool" => typed(name, bytes, shape, |[byte]| byte != 0),
        other => return Err(format!("the race cannot feed {other}").into()),
    })
}

/// `infer` gives the size of the outputs.
fn time<S>(budget: Duration, open: impl FnOnce() -> Result<S>, infer: impl Fn(&mut S) -> Result<usize>) -> Result<()> {
    report("ready")?;
    let start = Instant::now();
    let mut session = open()?;
    if infer(&mut session)? == 0 {
        return Err("the model gave no output".into());
    }
    let (cold, mut times) = (start.elapsed(), Vec::new());
    while times.len() < 5 || (times.len() < 200 && start.elapsed() < cold + budget) {
        let before = Instant::now();
        infer(&mut session)?;
        times.push(before.elapsed());
    }
    times.sort_unstable();
    Ok(report(&format!("{} {}", times[times.len() / 2].as_secs_f64(), cold.as_secs_f64()))?)
}

fn report(line: &str) -> io::Result<()> {
    println!("{line}");
    io::stdin().read_line(&mut String::new()).map(drop)
}
