use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use examples::terminal::Progress;
use wasmedge_tract_guest::{Escaped, Session, Tokenizer};

/// Embeds texts, and prints how close each is to the first.
#[derive(argh::FromArgs)]
#[argh(help_triggers("-h", "--help"))]
struct Args {
    /// a .tflite file that takes tokens
    #[argh(positional)]
    model: PathBuf,
    /// the texts
    #[argh(positional)]
    text: Vec<String>,
    /// a tokenizer.json, vocab.txt or SentencePiece model (default: the one packed in the model)
    #[argh(option)]
    tokenizer: Option<PathBuf>,
    /// the output to take, if the model has several
    #[argh(option)]
    output: Option<String>,
    /// print the vectors, as a JSON list
    #[argh(switch)]
    json: bool,
}

fn main() -> Result<()> {
    let args: Args = argh::from_env();
    let mut session = Session::open(&args.model)?;
    ensure!(!args.text.is_empty(), "give at least one text after the model");
    let tokenizer = args.tokenizer.map_or_else(|| Tokenizer::of_model(&session), Tokenizer::open)?;
    let output = match (args.output, session.outputs()) {
        (Some(name), _) => name,
        (None, [only]) => only.name.clone(),
        (None, all) => bail!("choose an --output among {:?}", Vec::from_iter(all.iter().map(|output| &output.name))),
    };

    let (mut embeddings, mut progress) = (Vec::new(), Progress::default());
    for text in &args.text {
        embeddings.push(session.embed(output.as_str(), &tokenizer, text)?);
        progress.show(format_args!("embedded {} of {} texts", embeddings.len(), args.text.len()));
    }
    progress.clear();
    if args.json {
        println!("{}", serde_json::to_string(&Vec::from_iter(embeddings.iter().map(|embedding| &embedding[..])))?);
    } else {
        for (embedding, text) in embeddings.iter().zip(&args.text) {
            println!("{:.3}\t{}", embedding.similarity(&embeddings[0])?, Escaped(text));
        }
    }
    Ok(())
}
