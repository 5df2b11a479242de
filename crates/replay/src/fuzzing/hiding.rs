//! Token ids that only we asked for never reach the client. They can reveal a thought that the engine hides.

use anyhow::ensure;
use serde_json::Value;

use super::syntax::events_of;

/// A field that we add to a request, and where the engine then sends ids, all as JSON pointers.
struct Switch {
    field: &'static str,
    in_document: &'static [&'static str],
    in_choice: &'static [&'static str],
}

const SWITCHES: [Switch; 5] = [
    Switch {
        field: "/return_token_ids",
        in_document: &["/prompt_token_ids"],
        in_choice: &["/token_ids", "/response_token_ids", "/prompt_token_ids"],
    },
    Switch {
        field: "/enable_response_messages",
        in_document: &["/input_messages", "/output_messages", "/response/input_messages", "/response/output_messages"],
        in_choice: &[],
    },
    Switch { field: "/return_input_ids_in_sglext", in_document: &["/sglext/input_ids"], in_choice: &[] },
    Switch { field: "/return_output_ids_in_sglext", in_document: &["/sglext/output_ids"], in_choice: &[] },
    Switch { field: "/nvext/extra_fields", in_document: &["/nvext/completion_token_ids"], in_choice: &[] },
];

/// Checks each valid document of a successful response, given the client's request and the one that we forwarded.
pub(super) fn check(request: &Value, forwarded: &Value, client_gets: &[u8], streams: bool) -> anyhow::Result<()> {
    let text = String::from_utf8_lossy(client_gets);
    // A stream may have been assembled into one document.
    let texts = if streams { events_of(&text) } else { Vec::new() }.into_iter().chain([text.to_string()]);
    let documents: Vec<Value> = texts.filter_map(|text| serde_json::from_str(&text).ok()).collect();
    let has_ids = |value: &Value, places: &[&str]| {
        places.iter().filter_map(|place| value.pointer(place)?.as_array()).any(|ids| !ids.is_empty())
    };
    for Switch { field, in_document, in_choice } in SWITCHES {
        let is_off = |body: &Value| matches!(body.pointer(field), None | Some(Value::Null | Value::Bool(false)));
        let is_ours = is_off(request) && !is_off(forwarded);
        for document in documents.iter().filter(|_| is_ours) {
            let mut choices = document["choices"].as_array().into_iter().flatten();
            let leaks = has_ids(document, in_document) || choices.any(|choice| has_ids(choice, in_choice));
            ensure!(!leaks, "what our {field} brought reached the client: {document}");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ids_are_a_breach_only_if_the_client_did_not_ask_for_them() {
        let (asks, body) = (json!({"return_token_ids": true}), r#"{"choices":[{"token_ids":[7]}]}"#);
        for body in [body.to_owned(), format!("data: {{}}\n\ndata: {body}\n\n")] {
            assert!(check(&json!({}), &asks, body.as_bytes(), true).is_err());
            assert!(check(&asks, &asks, body.as_bytes(), true).is_ok());
            assert!(check(&json!({}), &asks, body.replace("[7]", "null").as_bytes(), true).is_ok());
        }
    }
}
