//! One `onceward serve` process.

use std::{
    net::SocketAddr,
    process::{ExitStatus, Stdio},
    sync::{Arc, Mutex},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use onceward_client::Client;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, BufReader},
    process::Child,
};

use super::{Api, PATIENCE, command, eventually};

/// Killed when dropped. If a test fails, the server's log is printed with it.
pub struct Server {
    pub url: String,
    pub address: SocketAddr,
    token: String,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    process: Child,
    stdout: Arc<Mutex<String>>,
    stderr: Arc<Mutex<String>>,
}

impl Server {
    /// Starts on a free port, and waits until it serves.
    pub async fn start(flags: &[&str], variables: &[(&str, &str)], token: &str) -> Self {
        let flags = flags.iter().map(|&flag| flag.to_owned()).collect();
        let variables =
            variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self::spawn("127.0.0.1:0".parse().unwrap(), flags, variables, token.to_owned()).await
    }

    async fn spawn(
        address: SocketAddr,
        flags: Vec<String>,
        variables: Vec<(String, String)>,
        token: String,
    ) -> Self {
        let mut process = (command().arg("serve").args(&flags))
            .env("ONCEWARD_LISTEN", address.to_string())
            .envs(variables.iter().cloned())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = collect(process.stdout.take().unwrap());
        let stderr = collect(process.stderr.take().unwrap());
        let url = String::new();
        let mut server = Self { url, address, token, flags, variables, process, stdout, stderr };
        server.url = server.printed("Listening on ").await;
        server.address = server.url.split_once("://").unwrap().1.parse().unwrap();
        server
    }

    /// Waits for a line on standard output that starts with `prefix`, and returns the rest of it.
    pub async fn printed(&mut self, prefix: &str) -> String {
        let mut rest = None;
        eventually("the server prints a line", async || {
            rest =
                self.stdout().lines().find_map(|line| Some(line.strip_prefix(prefix)?.to_owned()));
            rest.is_some() || self.process.try_wait().unwrap().is_some()
        })
        .await;
        rest.expect("the server exited")
    }

    /// Clients that send each call once, as the client `test`.
    pub fn api(&self) -> Api {
        Api::new(&self.url, &self.token)
    }

    /// The retrying client, as the client `test`.
    pub fn client(&self) -> Client {
        Client::builder(&self.url).token(&self.token).deadline(PATIENCE).build().unwrap()
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().clone()
    }

    pub fn log(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    pub fn pid(&self) -> u32 {
        self.process.id().expect("the server is running")
    }

    /// `SIGSTOP` pauses the server and `SIGCONT` wakes it.
    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// As `kill -9` does.
    pub async fn kill(&mut self) {
        self.process.kill().await.unwrap();
    }

    /// Sends `SIGTERM` and waits for the exit.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        tokio::time::timeout(PATIENCE, self.process.wait())
            .await
            .expect("the server exits")
            .unwrap()
    }

    /// Kills the server if it still runs, and starts it again at the same address.
    pub async fn restart(&mut self) {
        self.process.kill().await.ok();
        let (flags, variables) = (self.flags.clone(), self.variables.clone());
        *self = Self::spawn(self.address, flags, variables, self.token.clone()).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of the server at {}:\n{}", self.url, self.log());
        }
    }
}

fn collect(output: impl AsyncRead + Send + Unpin + 'static) -> Arc<Mutex<String>> {
    let text = Arc::new(Mutex::new(String::new()));
    let sink = text.clone();
    tokio::spawn(async move {
        let mut lines = BufReader::new(output).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            sink.lock().unwrap().extend([&line, "\n"]);
        }
    });
    text
}
