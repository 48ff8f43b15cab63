//! Launches that are recorded once and then replayed as one.

use std::sync::{Mutex, PoisonError};

use cubecl::bytes::Bytes;
use cubecl::client::Graph;
use cubecl::prelude::*;

use super::{Failure, Matrix, fast};

const PATH: &str = "graphs";

/// Runs `launch`, and then records it as a graph. There is none if the device cannot make one, or if
/// its replay leaves other bytes in `result`.
///
/// `launch` must allocate nothing, and give the same result when it runs twice.
pub(super) fn record(
    client: &Client,
    launch: impl Fn(),
    result: &Matrix,
) -> Result<Option<Graph>, Failure> {
    /// A device records one graph at a time.
    static TURN: Mutex<()> = Mutex::new(());

    let read = || client.read_one(result.handle.clone()).map(|bytes| bytes.to_vec());
    if fast::is_refused(client, PATH) {
        launch();
        return Ok(None);
    }
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    client.graph_prepare()?;
    launch();
    let twin = read().inspect_err(|_| drop(client.stop_capture()))?;
    let checked = || {
        client.start_capture()?;
        launch();
        let graph = client.stop_capture()?;
        client.write(&result.handle, Bytes::from_bytes_vec(vec![0xff; twin.len()]));
        // SAFETY: whoever `launch` borrows its buffers from still holds them.
        unsafe { graph.replay() }?;
        match read()? == twin {
            true => Ok(graph),
            false => Err(Failure::Other("a replay differs from its launches".into())),
        }
    };
    Ok(checked()
        .inspect_err(|failure| {
            drop(client.stop_capture());
            fast::judge(client, PATH, [0; 2], Err(failure.clone()));
            launch();
        })
        .ok())
}
