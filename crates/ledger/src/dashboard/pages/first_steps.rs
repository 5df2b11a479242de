//! What a page says while the caller has no records.

use std::net::{Ipv4Addr, SocketAddr};

use maud::{Markup, html};

use crate::dashboard::context::Dashboard;
use crate::dashboard::widgets::notice;

pub(super) fn first_steps(dashboard: &Dashboard<'_>) -> Markup {
    let sidecar = dashboard.sidecar;
    let body = html! {
        @if !sidecar.is_ready { (unreachable(dashboard)) }
        @if let Some(listen) = sidecar.listen.filter(|_| dashboard.is_admin()) {
            p { "Point a client at toktally instead of the engine, then reload:" }
            pre { (curl(listen, sidecar.engine.as_ref().and_then(|it| it.models.first()).map(|it| it.name.as_str()))) }
            p {
                code { "toktally import" } " adds records from Envoy's access logs, and "
                code { "toktally demo --serve" } " shows these pages with sample traffic."
            }
        } @else {
            p { "Requests appear here as soon as they have ended." }
        }
    };
    notice("No requests yet", body)
}

pub(super) fn unreachable(dashboard: &Dashboard<'_>) -> Markup {
    html! {
        p.alert role="alert" {
            @if dashboard.is_admin() {
                "The engine at " code { (dashboard.sidecar.upstream) } " is unreachable or still starting. Start it, or correct "
                code { "--upstream" } "."
            } @else {
                "The engine is unreachable or still starting."
            }
        }
    }
}

fn curl(listen: SocketAddr, model: Option<&str>) -> String {
    let address = if listen.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, listen.port()).into() } else { listen };
    // The line is for pasting into a shell, so it takes a name only if that needs no quoting.
    let is_plain = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    let model = model.filter(is_plain).unwrap_or("MODEL");
    format!(
        "curl http://{address}/v1/chat/completions -H 'content-type: application/json' \\\n  \
         -d '{{\"model\": \"{model}\", \"messages\": [{{\"role\": \"user\", \"content\": \"Hello\"}}]}}'"
    )
}
