use std::fs;
use std::path::Path;

use crate::error::{Error, Result};
use crate::record::Record;
use crate::session::Session;
use crate::sys::text::Handle;

/// Turns text into a model's tokens, and back. It lives on the host, and dropping it frees it.
///
/// ```no_run
/// use wasmedge_tract_guest::{Session, Tokenizer};
///
/// let mut session = Session::open("sentiment.tflite")?;
/// Tokenizer::of_model(&session)?.feed(&mut session, "A film to see twice.")?;
/// session.try_run()?;
/// println!("{}", session.top_k(0, 1, &session.labels(0)?)?[0]);
/// # Ok::<(), wasmedge_tract_guest::Error>(())
/// ```
#[derive(Debug)]
pub struct Tokenizer(Handle);

impl Tokenizer {
    /// Reads a `tokenizer.json`, a SentencePiece model or BERT's `vocab.txt` through WASI. The contents tell which.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fs::read(path).map_err(Error::from).and_then(|file| Self::from_bytes(&file)).map_err(|error| error.about(path))
    }

    /// Reads such a file from memory.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        Handle::new(file).map(Self)
    }

    /// The tokenizer that a TensorFlow Lite file's metadata packs.
    pub fn of_model(session: &Session) -> Result<Self> {
        Handle::of_model(session.handle()?).map(Self)
    }

    /// Sets a model's tokens, and its mask, segments and positions if it takes them. The text is framed by the special
    /// tokens, and cut or padded to the inputs' length.
    pub fn feed(&self, session: &mut Session, text: &str) -> Result<()> {
        self.feed_texts(session, &[text]).map(drop)
    }

    /// The same for two texts, such as a query and a passage. The longer is cut first.
    pub fn feed_pair(&self, session: &mut Session, first: &str, second: &str) -> Result<()> {
        self.feed_texts(session, &[first, second]).map(drop)
    }

    /// Gives the first token that is not padding, and how many there are.
    pub(crate) fn feed_texts(&self, session: &mut Session, texts: &[&str]) -> Result<[u32; 2]> {
        session.is_resized = true;
        self.0.feed(session.handle()?, texts)
    }

    /// The tokens of a text, without the special ones that frame a model's input.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Record(&self.0.encode(text)?).list(Record::u32)
    }

    /// The text of some tokens. Special ones give none.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        Record(&self.0.decode(tokens)?).text()
    }

    /// The number of a token as the vocabulary writes it, such as `[CLS]`.
    pub fn token_id(&self, token: &str) -> Result<Option<u32>> {
        self.0.id(token).map(|id| Some(id).filter(|&id| id != u32::MAX))
    }
}
