//! Turning a sample into a back end's request.

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use crate::backend::Backend;
use crate::flags;
use crate::http::Call;
use crate::load::Job;
use crate::prompts::{Audio, Input, Sample};
use crate::session::ServerArgs;

/// Fixed, so that equal samples give equal bodies; long and random, so that no audio file holds it.
const FORM_TYPE: &str = "multipart/form-data; boundary=toktally-7c1e52d9b04f48a6a3e8f1d20b6c95e4";

#[derive(clap::Args)]
#[command(next_help_heading = "Requests")]
pub(crate) struct RequestArgs {
    /// The API to call [default: the one that --endpoint names, or else openai]
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<Backend>,
    /// The path to call [default: the back end's usual one]
    #[arg(long, value_name = "PATH")]
    endpoint: Option<String>,
    /// The sampling temperature [default: the server's]
    #[arg(long, value_parser = flags::finite)]
    temperature: Option<f64>,
    /// Sample among this many of the likeliest tokens [default: the server's]
    #[arg(long, allow_negative_numbers = true)]
    top_k: Option<i64>,
    /// Sample within this probability mass [default: the server's]
    #[arg(long, value_parser = flags::finite)]
    top_p: Option<f64>,
    /// A JSON object of fields to set in every request; null takes a field out
    #[arg(long, value_name = "JSON", value_parser = flags::json_object)]
    extra_body: Option<Map<String, Value>>,
}

/// Everything about a request that does not depend on its sample.
pub(crate) struct RequestTemplate {
    pub(crate) backend: Backend,
    endpoint: String,
    /// Laid over each body.
    overrides: Map<String, Value>,
}

impl RequestTemplate {
    pub(crate) fn new(args: &RequestArgs, server: &ServerArgs) -> Result<Self> {
        let given = args.endpoint.as_ref().map(|endpoint| server.path_of(endpoint));
        let suggested = given.as_deref().and_then(Backend::for_endpoint);
        let backend = args.backend.or(suggested).unwrap_or(Backend::Openai);
        let endpoint = given.unwrap_or_else(|| backend.default_endpoint().to_owned());
        ensure!(endpoint.parse::<http::Uri>().is_ok(), "--endpoint {endpoint:?} is not a path");
        if let Some(suggested) = suggested {
            let (ours, theirs) = (backend.name(), suggested.name());
            ensure!(suggested.api() == backend.api(), "--endpoint {endpoint} is for --backend {theirs}, not {ours}");
        }
        let sampling =
            [("temperature", json!(args.temperature)), ("top_k", json!(args.top_k)), ("top_p", json!(args.top_p))];
        let mut overrides: Map<_, _> = sampling
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.into(), value))
            .collect();
        ensure!(overrides.is_empty() || backend.generates(), "--backend {} does not sample tokens", backend.name());
        overrides.extend(args.extra_body.clone().unwrap_or_default());
        Ok(Self { backend, endpoint, overrides })
    }

    /// Asks the engine to generate up to each request's limit, unless `--extra-body` says otherwise.
    pub(crate) fn ignore_eos(&mut self) {
        if self.backend.generates() {
            self.overrides.entry("ignore_eos").or_insert(true.into());
        }
    }

    pub(crate) fn job(&self, model: &str, sample: &Sample) -> Job {
        let (mut body, inputs) = match &sample.input {
            Input::Text { text, image } => (self.text_body(text, image.as_deref(), sample.output_len), 1),
            Input::List(texts) => self.list_body(texts),
            Input::Audio(_) => (audio_fields(sample.output_len), 1),
        };
        body["model"] = model.into();
        overlay(&mut body, &self.overrides);
        let call = match &sample.input {
            Input::Audio(audio) => Call {
                content_type: FORM_TYPE,
                body: form(&body, audio).into(),
                ..Call::post(&self.endpoint, String::new())
            },
            _ => Call::post(&self.endpoint, body.to_string()),
        };
        Job { call, backend: self.backend, prompt_len: sample.prompt_len as u64, inputs }
    }

    fn text_body(&self, text: &str, image: Option<&str>, limit: usize) -> Value {
        let usage = json!({"include_usage": true});
        let embed = |messages: Value| json!({"messages": messages, "truncate_prompt_tokens": -1});
        match (self.backend, image) {
            (Backend::Openai, _) => {
                json!({"prompt": text, "max_tokens": limit, "stream": true, "stream_options": usage})
            }
            (Backend::OpenaiChat, _) => json!({
                "messages": message([text_part(text), image_part(image)]),
                "max_completion_tokens": limit, "stream": true, "stream_options": usage,
            }),
            (Backend::OpenaiResponses, _) => {
                let input = image.map_or(text.into(), |url| {
                    let image = json!({"type": "input_image", "image_url": url, "detail": "auto"});
                    message([Some(json!({"type": "input_text", "text": text})), Some(image)])
                });
                json!({"input": input, "max_output_tokens": limit, "stream": true, "store": false})
            }
            (Backend::OpenaiEmbeddingsClip, Some(_)) => embed(message([image_part(image), None])),
            (Backend::OpenaiEmbeddingsVlm2vec, Some(_)) => {
                // The two instructions that VLM2Vec models are trained with.
                let instruction = match text {
                    "" => "Represent the given image.".to_owned(),
                    _ => format!("Represent the given image with the following question: {text}"),
                };
                embed(message([image_part(image), text_part(&instruction)]))
            }
            (Backend::OpenaiEmbeddingsChat | Backend::OpenaiEmbeddingsClip | Backend::OpenaiEmbeddingsVlm2vec, _) => {
                embed(message([text_part(text), image_part(image)]))
            }
            (Backend::InfinityEmbeddingsClip, Some(url)) => json!({"input": url, "modality": "image"}),
            (Backend::InfinityEmbeddings, Some(url)) if text.is_empty() => json!({"input": url, "modality": "image"}),
            _ => self.input_body(text.into()),
        }
    }

    /// The body, and how many inputs the engine will score.
    fn list_body(&self, texts: &[String]) -> (Value, usize) {
        match (self.backend, texts) {
            (Backend::VllmRerank, [query, documents @ ..]) => {
                (json!({"query": query, "documents": documents, "truncate_prompt_tokens": -1}), documents.len())
            }
            _ => (self.input_body(texts.into()), texts.len()),
        }
    }

    fn input_body(&self, input: Value) -> Value {
        match self.backend {
            Backend::InfinityEmbeddings | Backend::InfinityEmbeddingsClip => json!({"input": input}),
            _ => json!({"input": input, "truncate_prompt_tokens": -1}),
        }
    }
}

/// Sets `fields` in `body`. A null takes its field out, for servers that refuse one of ours.
pub(crate) fn overlay(body: &mut Value, fields: &Map<String, Value>) {
    let Some(body) = body.as_object_mut() else { return };
    for (key, value) in fields {
        match value {
            Value::Null => body.remove(key),
            _ => body.insert(key.clone(), value.clone()),
        };
    }
}

fn message(parts: [Option<Value>; 2]) -> Value {
    json!([{"role": "user", "content": parts.into_iter().flatten().collect::<Vec<_>>()}])
}

fn text_part(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn image_part(url: Option<&str>) -> Option<Value> {
    url.map(|url| json!({"type": "image_url", "image_url": {"url": url}}))
}

fn audio_fields(limit: usize) -> Value {
    json!({"language": "en", "max_completion_tokens": limit, "stream": true, "stream_include_usage": true})
}

fn form(fields: &Value, audio: &Audio) -> Vec<u8> {
    let boundary = FORM_TYPE.rsplit('=').next().unwrap_or_default();
    let escaped = |name: &str| name.replace('"', "%22").replace('\\', "%5C").replace('\r', "%0D").replace('\n', "%0A");
    let part = |name: &str| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"", escaped(name));
    let mut head = String::new();
    for (name, value) in fields.as_object().into_iter().flatten() {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        head += &format!("{}\r\n\r\n{text}\r\n", part(name));
    }
    head += &format!("{}; filename=\"{}\"\r\n", part("file"), escaped(&audio.name));
    head += &format!("Content-Type: {}\r\n\r\n", audio.media_type);
    [head.as_bytes(), &audio.bytes, format!("\r\n--{boundary}--\r\n").as_bytes()].concat()
}
