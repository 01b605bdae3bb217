use super::Session;
use crate::error::Result;
use crate::sys::model::Handle;

/// A run in progress on one of the host's threads.
///
/// The host works on its own copies, so dropping or forgetting this is harmless: the session's next call waits for the
/// run to end, and dropping the session stops it.
#[derive(Debug)]
#[must_use = "only `wait` tells whether the run succeeded"]
pub struct PendingRun<'a>(&'a Handle);

/// Running in the background.
impl Session {
    /// Starts a run and returns at once, so that the guest can prepare the next input meanwhile.
    ///
    /// ```no_run
    /// # fn next_frame() -> Vec<f32> { Vec::new() }
    /// # let mut session = wasmedge_tract_guest::Session::open("model.tflite")?;
    /// session.set_input(0, &next_frame())?;
    /// let run = session.start()?;
    /// let frame = next_frame();
    /// run.wait()?;
    /// let scores = session.output::<f32>(0)?;
    /// # Ok::<(), wasmedge_tract_guest::Error>(())
    /// ```
    pub fn start(&mut self) -> Result<PendingRun<'_>> {
        self.chain = Default::default();
        let handle = self.handle()?;
        handle.start(&[]).map(|()| PendingRun(handle))
    }
}

impl PendingRun<'_> {
    /// Whether the run has ended, so that [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> Result<bool> {
        self.0.poll()
    }

    /// Waits for the run to end, and returns its outcome.
    pub fn wait(self) -> Result<()> {
        self.0.wait(&mut [])
    }
}
