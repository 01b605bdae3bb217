use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use examples::printable;
use examples::terminal::{Progress, print_text};
use serde_json::json;
use wasmedge_tract_guest::generation::{Chat, LanguageModelOptions, ReplyOptions, Role};
use wasmedge_tract_guest::{Error, ErrorKind};

/// Prints a language model's reply to a prompt. Without one it chats, a line at a time, and /clear starts afresh.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .litertlm bundle, or a .tflite file with its tokenizer beside it
    #[argh(positional)]
    model: PathBuf,
    /// the user's message
    #[argh(positional)]
    prompt: Option<String>,
    /// the most tokens in a reply (default: until the model stops)
    #[argh(option)]
    max_tokens: Option<usize>,
    /// how freely to sample, where 0 takes the likeliest token (default: the bundle's, or 0)
    #[argh(option)]
    temperature: Option<f32>,
    /// sample from so many of the likeliest tokens
    #[argh(option)]
    top_k: Option<usize>,
    /// sample from the likeliest tokens that reach this share of the probability
    #[argh(option)]
    top_p: Option<f32>,
    /// makes sampling repeatable
    #[argh(option)]
    seed: Option<u64>,
    /// instructions for the whole conversation
    #[argh(option)]
    system: Option<String>,
    /// a tokenizer.json or SentencePiece model, in place of the model's own
    #[argh(option)]
    tokenizer: Option<PathBuf>,
    /// print each reply as a line of JSON, with its tokens and times
    #[argh(switch)]
    json: bool,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut progress = Progress::default();
    let loading = LanguageModelOptions::new()
        .progress(move |bytes| progress.show(format_args!("loading {} MB", bytes / 1_000_000)));
    let loading = args.tokenizer.iter().fold(loading, LanguageModelOptions::tokenizer);
    let mut chat = loading.open(&args.model)?.chat()?;
    start(&mut chat, &args)?;
    if let Some(prompt) = &args.prompt {
        return answer(&mut chat, prompt, &args);
    }

    let is_interactive = io::stdin().is_terminal();
    let next_line = || {
        if is_interactive {
            eprint!("> ");
        }
        io::stdin().lines().next().transpose()
    };
    while let Some(line) = next_line()? {
        let outcome = match line.trim_start_matches('\u{feff}').trim() {
            "" => continue,
            "/clear" => start(&mut chat, &args),
            message => answer(&mut chat, message, &args),
        };
        match outcome {
            Err(error) if error.downcast_ref().map(Error::kind) == Some(ErrorKind::ContextFull) => {
                eprintln!("{error}; /clear starts a new conversation");
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

fn start(chat: &mut Chat, args: &Args) -> Result<()> {
    chat.clear()?;
    Ok(args.system.iter().try_for_each(|instructions| chat.add(Role::System, instructions))?)
}

fn options(args: &Args) -> ReplyOptions {
    let options = args.max_tokens.into_iter().fold(ReplyOptions::new(), ReplyOptions::max_tokens);
    let options = args.temperature.into_iter().fold(options, ReplyOptions::temperature);
    let options = args.top_k.into_iter().fold(options, ReplyOptions::top_k);
    let options = args.top_p.into_iter().fold(options, ReplyOptions::top_p);
    args.seed.into_iter().fold(options, ReplyOptions::seed)
}

fn answer(chat: &mut Chat, message: &str, args: &Args) -> Result<()> {
    let (started, mut progress) = (Instant::now(), Progress::default());
    let mut reply = chat.send_with(message, &options(args))?;
    let prompt_tokens = reply.prompt_tokens();
    reply.prefill(|read| progress.show(format_args!("read {read} of {prompt_tokens} tokens")))?;
    let prefill_time = started.elapsed();
    progress.clear();

    // What was written before a failure is printed too.
    let (mut text, mut outcome) = (String::new(), Ok(()));
    while let Some(piece) = reply.next() {
        match piece {
            Ok(piece) if args.json => {
                text += &piece;
                progress.show(format_args!("wrote {} tokens", reply.tokens().len()));
            }
            Ok(piece) => print_text(&piece)?,
            Err(error) => outcome = Err(error.into()),
        }
    }
    progress.clear();
    if args.json {
        let (prefill_seconds, decode_seconds) =
            (prefill_time.as_secs_f64(), (started.elapsed() - prefill_time).as_secs_f64());
        let report = json!({
            "text": text,
            "tokens": reply.tokens(),
            "prompt_tokens": prompt_tokens,
            "prefill_seconds": prefill_seconds,
            "decode_seconds": decode_seconds,
        });
        println!("{}", printable(report.to_string()));
    } else {
        println!();
    }
    outcome
}
