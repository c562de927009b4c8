//! As much of an SMTP server as it takes to receive mail. It offers no TLS.

use std::sync::{Arc, Mutex};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Debug, Default)]
pub struct Mail {
    pub recipients: Vec<String>,
    pub headers: Vec<String>,
    pub body: String,
}

impl Mail {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

#[derive(Default)]
pub struct Inbox {
    /// Every mail that was sent in full, whatever the reply.
    pub mails: Vec<Mail>,
    /// The replies to the next mails, last first. After those, mail is accepted. After an empty one
    /// the connection hangs.
    pub replies: Vec<&'static str>,
}

pub struct MailServer {
    pub url: String,
    pub inbox: Arc<Mutex<Inbox>>,
    _accepting: AbortOnDropHandle<()>,
}

impl MailServer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("smtp://{}", listener.local_addr().unwrap());
        let inbox = Arc::<Mutex<Inbox>>::default();
        let shared = inbox.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                tokio::spawn(converse(connection, shared.clone()));
            }
        });
        Self { url, inbox, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn mails(&self) -> Vec<Mail> {
        self.inbox.lock().unwrap().mails.clone()
    }
}

async fn converse(connection: TcpStream, inbox: Arc<Mutex<Inbox>>) -> std::io::Result<()> {
    let (reader, mut writer) = connection.into_split();
    let (mut lines, mut mail) = (BufReader::new(reader).lines(), Mail::default());
    writer.write_all(b"220 ready\r\n").await?;
    while let Some(command) = lines.next_line().await? {
        let mut reply = "250 fine";
        if let Some(recipient) = command.strip_prefix("RCPT TO:") {
            mail.recipients.push(recipient.to_owned());
        } else if command == "DATA" {
            writer.write_all(b"354 go on\r\n").await?;
            while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
                mail.headers.push(line);
            }
            while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                // Quoted-printable breaks a long line with a final "=".
                mail.body += &line.strip_suffix('=').map_or(format!("{line}\n"), str::to_owned);
            }
            let mut inbox = inbox.lock().unwrap();
            inbox.mails.push(std::mem::take(&mut mail));
            reply = inbox.replies.pop().unwrap_or(reply);
        }
        if reply.is_empty() {
            return std::future::pending().await;
        }
        writer.write_all(format!("{reply}\r\n").as_bytes()).await?;
    }
    Ok(())
}
