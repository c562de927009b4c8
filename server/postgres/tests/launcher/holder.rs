//! Another process that holds a database: this test binary again, running [`hold`].

use std::any::Any;
use std::env;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};

use nix::unistd::{Gid, Pid, Uid, setgid, setuid};
use onceward_postgres::testing::{Cluster, TestDatabase};
use onceward_postgres::{Error, LocalDatabase, default_dir};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

/// The first column of the last row, as text.
pub async fn query(url: &str, sql: &str) -> sqlx::Result<String> {
    let mut connection = PgConnection::connect(url).await?;
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await?;
    connection.close().await?;
    rows.last().map_or(Ok(String::new()), |row| row.try_get_unchecked(0))
}

pub struct Holder {
    child: Child,
    answers: BufReader<ChildStderr>,
    pub url: String,
}

impl Holder {
    /// Starts a command from [`crate::home::Home::command`], and does not wait for it.
    pub fn spawn(command: &mut Command) -> Self {
        command.args(["holder::hold", "--exact", "--ignored", "--nocapture"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stderr.take().unwrap());
        Self { child, answers, url: String::new() }
    }

    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command).ready()
    }

    /// The error with which the command fails.
    pub fn refusal(command: &mut Command) -> String {
        Self::spawn(command).answer().unwrap_err()
    }

    pub fn ready(mut self) -> Self {
        self.url = self.answer().unwrap();
        self
    }

    /// Runs `sql` from the holder's process, with its user and its variables.
    pub fn try_query(&mut self, sql: &str) -> Result<String, String> {
        writeln!(self.child.stdin.as_ref().unwrap(), "{sql}").unwrap();
        self.answer()
    }

    #[track_caller]
    pub fn query(&mut self, sql: &str) -> String {
        self.try_query(sql).unwrap()
    }

    /// Differs between any two runs of a server.
    pub fn server_run(&mut self) -> String {
        self.query("SELECT pg_postmaster_start_time()")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().try_into().unwrap())
    }

    /// `kill -9`. It returns only once nobody holds the process's pipes.
    pub fn kill(mut self) {
        self.child.kill().unwrap();
        self.child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        self.answers.read_to_end(&mut Vec::new()).unwrap();
    }

    fn answer(&mut self) -> Result<String, String> {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| {
            self.answers.read_to_string(&mut line).unwrap();
            panic!("the holder died: {line}")
        })
    }
}

/// Lets the process leave in good order, which it does at the end of its input.
impl Drop for Holder {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

#[test]
#[ignore = "the main function of the processes that other tests start"]
fn hold() {
    let Ok(action) = env::var("HOLDER_ACTION") else { return };
    if let Some((uid, gid)) = env::var("HOLDER_USER").unwrap_or_default().split_once(':') {
        // Not before exec, since root's build folder may be closed to this user.
        #[cfg(target_os = "linux")]
        nix::unistd::setgroups(&[]).unwrap();
        setgid(Gid::from_raw(gid.parse().unwrap())).unwrap();
        setuid(Uid::from_raw(uid.parse().unwrap())).unwrap();
    }
    let say = |answer: Result<&str, String>| eprintln!("{}", serde_json::json!(answer));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let dir = env::var_os("HOLDER_DIR").unwrap();
    let (url, _held) = match runtime.block_on(take(&action, dir.as_ref())) {
        Ok(taken) => taken,
        Err(error) => return say(Err(error.to_string())),
    };
    say(Ok(&url));
    for sql in std::io::stdin().lines() {
        let result = runtime.block_on(query(&url, &sql.unwrap()));
        say(result.as_deref().map_err(ToString::to_string));
    }
}

async fn take(action: &str, dir: &Path) -> Result<(String, Box<dyn Any>), Error> {
    fn keep<T: Any>(value: T, url: fn(&T) -> &str) -> (String, Box<dyn Any>) {
        (url(&value).to_owned(), Box::new(value))
    }
    Ok(match action {
        "create" => keep(LocalDatabase::create_or_open(dir).await?, LocalDatabase::url),
        "open" => keep(LocalDatabase::open(dir).await?, LocalDatabase::url),
        "test-database" => keep(TestDatabase::new().await, TestDatabase::url),
        "cluster" => keep(Cluster::new().await, Cluster::url),
        "default-dir" => keep(default_dir()?.display().to_string(), String::as_str),
        _ => panic!("no such action: {action}"),
    })
}
