//! `ragen play` and `ragen serve`.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Once;

use envs::openenv::Server;
use files::cli;
use ragen_rl::{Error, Job, Purpose, Settings};
use serde_json::json;

use crate::args::OneEnv;
use crate::output::Output;

const MAX_REPLY_BYTES: u64 = 1 << 20;
const HOW_TO_PLAY: &str = "You play the model's part. Type each reply on one line, and end the \
                           input to stop. If the prompt asks for tags, you may leave them out.";

impl OneEnv {
    fn load(&self, purpose: Purpose) -> Result<(Settings, String), Error> {
        let (settings, name) =
            Settings::for_env(&self.settings, self.name.as_deref(), &self.overrides)?;
        Ok((settings.used_for(purpose)?, name))
    }
}

/// A reply is a line of standard input. With `json`, prompts go to standard error.
pub(crate) fn play(job: &Job, env: &OneEnv, template: bool, json: bool) -> Result<Output, Error> {
    let (settings, name) = env.load(Purpose::Play)?;
    let help = Once::new();
    let console = |shown: &str| {
        help.call_once(|| cli::note(HOW_TO_PLAY));
        let mut screen: Box<dyn Write> =
            if json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        write!(screen, "{}", printable(shown)).and_then(|()| screen.flush()).ok()?;
        let mut line = Vec::new();
        io::stdin().lock().take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).ok()?;
        let typed = String::from_utf8_lossy(line.trim_ascii_end()).into_owned();
        if line.is_empty() || !io::stdin().is_terminal() {
            writeln!(screen, "{}", printable(&typed)).ok()?;
        }
        (!line.is_empty()).then_some(typed)
    };
    let played = ragen_rl::play(job, &settings, &name, template, &console)?;
    let reward = (played.reward * 1e6).round() / 1e6;
    let is_over = played.end == agent::End::Budget.reason();
    let end = if is_over { "no turns or actions left" } else { &played.end };
    let text = format!("{end}: reward {reward} after turn {}", played.turns);
    Ok(Output { text, json: json!(played) })
}

/// A data file or a server must not be able to steer the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub(crate) fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).map_err(|error| {
        Error::Input(format!(
            "cannot listen on {address}: {error}; choose another --port or --host"
        ))
    })
}

/// Prints the address once it is listening, and serves until the process is ended.
pub(crate) fn serve(
    job: &Job,
    env: &OneEnv,
    address: SocketAddr,
    connections: u16,
    json: bool,
) -> Result<Output, Error> {
    let (settings, name) = env.load(Purpose::Serve)?;
    let server = Server::new(&name, ragen_rl::task(job, &settings, &name)?, connections);
    let listener = listen(address)?;
    let failed = |error: &dyn std::error::Error| Error::Failed(format!("cannot serve: {error}"));
    let url = format!("http://{}", listener.local_addr().map_err(|error| failed(&error))?);
    if !address.ip().is_loopback() {
        cli::note(
            "warning: there is no authentication, so anyone who can reach this address can play",
        );
    }
    let line =
        if json { json!({"url": url}).to_string() } else { format!("serving {name} at {url}") };
    cli::print(line).map_err(|error| failed(&error))?;
    server.run(listener).map_err(|error| failed(&error))?;
    Err(Error::Failed("the server stopped".into()))
}
