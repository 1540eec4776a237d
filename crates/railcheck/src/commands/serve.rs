//! `serve`: the web console and its API.

use std::io::Write;

use anyhow::{Context, Result};
use clap::Args;
use railcheck_engine::Engine;
use tokio::net::TcpListener;

use crate::signals::stop_requested;
use crate::terminal::tell;

#[derive(Args)]
pub(crate) struct ServeFlags {
    /// The address and port to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8642")]
    listen: String,
    /// Another host name that browsers may use to reach it; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

pub(super) fn run(ServeFlags { listen, allow_host }: ServeFlags) -> Result<()> {
    let engine = Engine::from_environment()?;
    // A history that can't be opened should be reported now, and not on every page.
    engine.with_history(|history| history.index_old_runs())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind(&listen)
            .await
            .with_context(|| format!("can't listen on {listen} (--listen 127.0.0.1:0 picks a free port)"))?;
        if !listener.local_addr()?.ip().is_loopback() {
            tell("warning", "the token crosses the network unencrypted; an ssh tunnel to loopback is safer");
        }
        let announce = |address: &str| _ = writeln!(std::io::stdout(), "{address}");
        Ok(railcheck_web::serve(engine, listener, allow_host, announce, stop_requested()?).await?)
    })
}
