//! What a browser sends on behalf of another site changes nothing.

use std::fs;

use forenode_tests::{
    collector::{Collector, Config},
    http::{self, Reply},
    stand_in::receiver::Receiver,
};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{SILENCES, error};

const TOKEN: &str = "0123456789abcdef";

type Headers<'a> = &'a [(&'a str, &'a str)];

fn send(request: RequestBuilder, headers: Headers) -> Reply {
    let request =
        headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    http::send(request).expect("a reply")
}

fn new_silence() -> Value {
    json!({"code": "disk-low", "reason": "why", "duration": "1h"})
}

#[test]
fn another_site_changes_nothing_in_any_access_mode() {
    let (token, receiver) = (NamedTempFile::new().unwrap(), Receiver::start());
    fs::write(&token, TOKEN).unwrap();
    let config = Config::quick().receiver("ops", &receiver.url());
    for flags in
        [&[][..], &["--insecure"], &["--access-token-file", token.path().to_str().unwrap()]]
    {
        let collector = Collector::with_flags(&config, flags);
        let here = collector.http_url();
        let form = "application/x-www-form-urlencoded";
        let login = http::client().post(format!("{here}/login")).body(format!("token={TOKEN}"));
        let login = send(login, &[("content-type", form), ("origin", &here)]);
        let cookie = login.header("set-cookie").split(';').next().unwrap();
        let request = |method, path: &str| {
            http::client().request(method, format!("{here}{path}")).header("cookie", cookie)
        };
        let add = || request(Method::POST, SILENCES).json(&new_silence());
        let own = send(add(), &[("origin", &here)]);
        assert_eq!(own.status, 201, "{own:?}");
        let own: Value = serde_json::from_str(&own.body).unwrap();
        let id = own["id"].as_str().unwrap();

        for headers in [
            &[("origin", "https://a.example"), ("sec-fetch-site", "cross-site")][..],
            &[("origin", "http://127.0.0.1:1"), ("sec-fetch-site", "same-site")],
            &[("origin", "http://127.0.0.1:1")],
            &[("origin", "null")],
        ] {
            let fill = |path: &str, body| {
                request(Method::POST, path).header("content-type", form).body(body)
            };
            for change in [
                add(),
                request(Method::DELETE, &format!("{SILENCES}/{id}")),
                request(Method::POST, "/api/v1/alerts/test").json(&json!({"severity": "info"})),
                request(Method::OPTIONS, SILENCES),
                fill("/silences", "code=disk-low&reason=why&duration=1h"),
                fill(&format!("/silences/{id}/end"), ""),
                fill("/logout", ""),
            ] {
                let reply = send(change, headers);
                assert!(reply.status == 403 && error(&reply).contains("another site"), "{reply:?}");
            }
            // A link in a chat message is a request from another site too.
            let list = send(request(Method::GET, SILENCES), headers);
            assert_eq!(list.json::<Value>(), json!({"silences": [own]}));
        }
    }
    assert!(receiver.deliveries().is_empty());
}

#[test]
fn an_open_listener_takes_changes_only_under_a_name_that_is_its_own() {
    let config = Config::quick().page_url("http://watch.example/");
    let collector = Collector::with_flags(&config, &["--insecure"]);
    let add = |headers: Headers| {
        send(http::client().post(collector.http_url() + SILENCES).json(&new_silence()), headers)
    };
    let rebound = add(&[("host", "a.example:7080"), ("origin", "http://a.example:7080")]);
    assert!(rebound.status == 403 && error(&rebound).contains("page_url"), "{rebound:?}");
    // Behind a proxy that rewrites Host, with TLS and without.
    assert_eq!(
        add(&[("origin", "https://b.example"), ("sec-fetch-site", "same-origin")]).status,
        201
    );
    assert_eq!(add(&[("origin", "http://watch.example")]).status, 201);
}
