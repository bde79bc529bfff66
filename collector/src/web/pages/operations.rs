//! What GKE and BOSH are doing to the cluster.

use std::sync::Arc;

use askama::Template;
use axum::{extract::State, http::StatusCode, response::Response};

use super::{Frame, Section, render, words};
use crate::{fleet::Fleet, hub::Hub, operations::OperationsView};

#[derive(Template)]
#[template(path = "operations.html")]
struct OperationsPage {
    frame: Frame,
    view: Option<OperationsView>,
}

pub(super) async fn page(State(hub): State<Arc<Hub>>) -> Response {
    let (frame, view) = (Frame::new(&hub, Section::Operations), hub.read(Fleet::operations));
    render(StatusCode::OK, &OperationsPage { frame, view })
}
