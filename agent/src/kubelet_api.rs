//! The kubelet's main port, where the agent's token may get metrics, statistics, health and settings.

use std::{fs::File, path::PathBuf};

use reqwest::{Client, Response, StatusCode};

use crate::{host, http, node::Node, worker::Worker};

const LARGEST_PAGE_BYTES: usize = 32 * 1024 * 1024;
const LONGEST_LINE_BYTES: usize = 256;

/// Reads the token anew for each round of calls, since the kubelet renews it.
pub struct KubeletApi {
    token_file: PathBuf,
    worker: Worker<std::io::Result<String>>,
}

pub struct Access {
    url: String,
    token: String,
}

/// A kubelet's certificate is often its own work, and never names loopback, so it is not verified.
pub fn client() -> Result<Client, String> {
    let builder = http::builder().tls_danger_accept_invalid_certs(true).tls_info(true);
    builder.build().map_err(|error| format!("cannot set up TLS: {}", http::root_cause(&error)))
}

impl KubeletApi {
    pub const NO_TOKEN: &str = "the agent has no --kubelet-token-file";

    pub fn new(node: &Node) -> Option<Self> {
        let token_file = node.options.kubelet_token_file.clone()?;
        Some(Self { token_file, worker: Worker::new("kubelet-token") })
    }

    pub async fn access(&mut self, node: &Node) -> Result<Access, String> {
        let url = if let Some(url) = &node.options.kubelet_url {
            url.to_string()
        } else {
            let mut found = node.kubelet_url.subscribe();
            found.wait_for(Option::is_some).await.ok().and_then(|it| it.clone()).unwrap_or_default()
        };
        let path = self.token_file.clone();
        let read = self.worker.call(move || host::read_text(File::open(path)?)).await;
        let problem = match read.map_err(std::io::Error::other).flatten() {
            Ok(text) => match text.split_whitespace().collect::<Vec<_>>()[..] {
                [token] => return Ok(Access { url, token: token.to_owned() }),
                _ => "it must hold one token".to_owned(),
            },
            Err(error) => error.to_string(),
        };
        Err(format!("cannot use --kubelet-token-file {}: {problem}", self.token_file.display()))
    }
}

impl Access {
    /// Any answer, whatever its status. Waits for as long as the kubelet takes.
    pub async fn send(&self, client: &Client, path: &str) -> Result<Response, String> {
        let url = format!("{}{path}", self.url);
        let response = client.get(&url).bearer_auth(&self.token).send().await;
        response.map_err(|error| format!("cannot call {url}: {}", http::root_cause(&error)))
    }

    /// As [`Self::send`], but only 200 is an answer.
    pub async fn get(&self, client: &Client, path: &str) -> Result<Response, String> {
        if_ok(self.send(client, path).await?, path)
    }
}

/// Says what any other status than 200 means for the agent.
pub fn if_ok(response: Response, path: &str) -> Result<Response, String> {
    let hint = match response.status() {
        StatusCode::OK => return Ok(response),
        StatusCode::UNAUTHORIZED => {
            ": it cannot reach the API server to check the agent's token, or takes no tokens"
                .to_owned()
        }
        // The kubelet names the subresource after the first part of the path.
        StatusCode::FORBIDDEN => format!(
            ": the agent's account may not get nodes/{}",
            path.split(['/', '?']).next().unwrap_or(path)
        ),
        _ => String::new(),
    };
    Err(format!("the kubelet answered {} for /{path}{hint}", response.status()))
}

/// Whether asking again soon is pointless: the path is not granted, or is turned off.
pub fn is_refusal(status: StatusCode) -> bool {
    matches!(status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
}

/// The values of metrics that have no labels. A page can run to megabytes, and is never held whole.
pub async fn values<const N: usize>(
    mut page: Response,
    names: [&str; N],
) -> Result<[Option<f64>; N], String> {
    let (mut values, mut line, mut length) = ([None; N], Vec::new(), 0);
    let broken = |error| format!("the kubelet's metrics broke off: {}", http::root_cause(&error));
    while let Some(chunk) = page.chunk().await.map_err(broken)? {
        length += chunk.len();
        if length > LARGEST_PAGE_BYTES {
            return Err("the kubelet's metrics are over 32 MiB".into());
        }
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            line.extend(piece.iter().take(LONGEST_LINE_BYTES - line.len()));
            if piece.ends_with(b"\n") {
                for (name, value) in names.iter().zip(&mut values) {
                    *value = sample(&line, name).or(*value);
                }
                line.clear();
            }
        }
    }
    Ok(values)
}

fn sample(line: &[u8], name: &str) -> Option<f64> {
    let rest = line.strip_prefix(name.as_bytes())?.strip_prefix(b" ")?;
    str::from_utf8(rest).ok()?.split_whitespace().next()?.parse().ok()
}
