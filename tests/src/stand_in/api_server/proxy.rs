//! `services/proxy`, which RBAC guards by the request's method.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::IntoResponse,
    routing::any,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Shared, failure};
use crate::http;

const PROXY: &str = "/api/v1/namespaces/forenode/services/forenode:http/proxy/{*path}";

/// The collector's Service, with no pods behind it.
pub(super) fn service() -> Value {
    let labels =
        json!({"app.kubernetes.io/name": "forenode", "app.kubernetes.io/component": "collector"});
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"namespace": "forenode", "name": "forenode", "labels": labels},
        "spec": {"selector": labels, "ports": [{"name": "http", "port": 7080}]},
    })
}

pub(super) fn routes(url: &str, verbs: &'static [&'static str]) -> Router<Arc<Mutex<Shared>>> {
    let url = url.to_owned();
    let pass_on = move |State(shared): State<Arc<Mutex<Shared>>>,
                        Path(path): Path<String>,
                        method: Method,
                        mut headers: HeaderMap,
                        body: Bytes| async move {
        let verb =
            if method == Method::POST { "create".into() } else { method.as_str().to_lowercase() };
        if !verbs.contains(&&*verb) {
            let message = format!("User \"kim\" cannot {verb} resource \"services/proxy\"");
            return failure(StatusCode::FORBIDDEN, "Forbidden", &message).into_response();
        }
        headers.remove(header::AUTHORIZATION);
        let request = http::client().request(method, format!("{url}/{path}"));
        let answer = request.headers(headers).body(body).send().await.expect("the collector");
        if verb != "get" && shared.lock().loses_answers {
            let message = "error trying to reach service: EOF";
            return failure(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
                .into_response();
        }
        (answer.status(), answer.bytes().await.expect("a body")).into_response()
    };
    Router::new().route(PROXY, any(pass_on))
}
