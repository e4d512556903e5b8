//! The Bot API client. Every call blocks, and none is retried.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{ChatId, IncomingFile, MessageId, Place, ThreadId, Update, User};
use super::{Error, Formatted, multipart, url};
use crate::http::{self, Http, Request, Response};
use crate::json::{self, without_nulls};
use crate::text;

pub const PUBLIC_URL: &str = "https://api.telegram.org";
pub const DOWNLOAD_LIMIT: u64 = 20 << 20;
pub const UPLOAD_LIMIT: u64 = 50 << 20;

const CALL_PATIENCE: Duration = Duration::from_secs(30);
/// Telegram answers only when it has moved the whole file on its side.
const FILE_PATIENCE: Duration = Duration::from_secs(120);
/// More than the 3 s for which Telegram may hold back even a poll that asks for no wait.
const POLL_GRACE: Duration = Duration::from_secs(5);
const LONGEST_POLL_SECONDS: u64 = 50;
const UNSTATED_PAUSE_SECONDS: u64 = 5;

#[derive(Clone)]
pub struct Api {
    http: Http,
    base_url: String,
    token: String,
    is_self_hosted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct SendOptions {
    /// If that message is gone, ours is sent all the same.
    pub reply_to: Option<MessageId>,
    pub silent: bool,
    pub keyboard: Keyboard,
    /// Opens the reply box with this hint, in place of a keyboard. Such a message can never be edited.
    pub asks_reply: Option<String>,
}

/// Rows of buttons: at most 8 in a row and 100 in all.
pub type Keyboard = Vec<Vec<Button>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Button {
    pub text: String,
    #[serde(flatten)]
    pub target: ButtonTarget,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ButtonTarget {
    /// 1 to 64 bytes.
    CallbackData(String),
    /// An HTTPS address, and only in a private chat.
    WebApp { url: String },
}

#[derive(Deserialize)]
struct Answer {
    ok: bool,
    #[serde(default)]
    result: Value,
    description: Option<String>,
    #[serde(default)]
    parameters: Advice,
}

#[derive(Default, Deserialize)]
struct Advice {
    retry_after: Option<u64>,
    migrate_to_chat_id: Option<ChatId>,
}

#[derive(Deserialize)]
struct Sent {
    message_id: MessageId,
}

#[derive(Deserialize)]
struct Webhook {
    url: String,
}

#[derive(Deserialize)]
struct Topic {
    message_thread_id: ThreadId,
}

#[derive(Deserialize)]
struct FileLocation {
    file_path: String,
}

impl Api {
    /// Checks the form of both, without calling Telegram.
    pub fn new(base_url: &str, token: &str) -> Result<Api, Error> {
        let (base_url, token) = (base_url.trim().trim_end_matches('/'), token.trim());
        let Some(host) = url::web_host(base_url).filter(|_| base_url.is_ascii() && !base_url.contains(['?', '#']))
        else {
            return Err(Error::Refused(format!("the Bot API address must look like {PUBLIC_URL}")));
        };
        let (bot_id, secret) = token.split_once(':').ok_or(Error::BadToken)?;
        let is_secret_char = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if bot_id.parse::<u64>().is_err() || secret.is_empty() || !secret.chars().all(is_secret_char) {
            return Err(Error::BadToken);
        }
        Ok(Api {
            http: if url::is_loopback(host) { Http::direct() } else { Http::proxied() },
            base_url: base_url.into(),
            token: token.into(),
            is_self_hosted: url::web_host(PUBLIC_URL).is_none_or(|public| !host.eq_ignore_ascii_case(public)),
        })
    }

    pub fn get_me(&self) -> Result<User, Error> {
        self.call("getMe", json!({}), CALL_PATIENCE)
    }

    /// The host of the webhook, if one is set. The rest of its address is often a secret.
    pub fn webhook_host(&self) -> Result<Option<String>, Error> {
        let Webhook { url } = self.call("getWebhookInfo", json!({}), CALL_PATIENCE)?;
        Ok((!url.is_empty()).then(|| url::web_host(&url).unwrap_or("an unknown host").into()))
    }

    /// Keeps the updates that are waiting.
    pub fn delete_webhook(&self) -> Result<(), Error> {
        self.act("deleteWebhook", json!({}))
    }

    /// Confirms every update below `offset`, then waits up to `wait` for more.
    pub fn get_updates(&self, offset: Option<i64>, wait: Duration) -> Result<Vec<Update>, Error> {
        let seconds = wait.as_secs().min(LONGEST_POLL_SECONDS);
        // Without the list, Telegram keeps the one that an earlier program gave.
        let params = json!({"offset": offset, "timeout": seconds, "allowed_updates": ["message", "callback_query"]});
        let batch: Vec<Value> = self.call("getUpdates", params, Duration::from_secs(seconds) + POLL_GRACE)?;
        Ok(batch.iter().filter_map(Update::read).collect())
    }

    /// `text` must fit one message: see [`Formatted::split`].
    pub fn send_message(&self, place: Place, text: &Formatted, options: &SendOptions) -> Result<MessageId, Error> {
        let params = with_text(send_params(place, options), text);
        self.call("sendMessage", params, CALL_PATIENCE).map(|sent: Sent| sent.message_id)
    }

    /// The keyboard is replaced too, so an empty one removes the buttons.
    pub fn edit_message_text(
        &self,
        chat: ChatId,
        message: MessageId,
        text: &Formatted,
        keyboard: &[Vec<Button>],
    ) -> Result<(), Error> {
        self.edit("editMessageText", with_text(edit_params(chat, message, keyboard), text))
    }

    pub fn edit_message_reply_markup(
        &self,
        chat: ChatId,
        message: MessageId,
        keyboard: &[Vec<Button>],
    ) -> Result<(), Error> {
        self.edit("editMessageReplyMarkup", edit_params(chat, message, keyboard))
    }

    pub fn delete_message(&self, chat: ChatId, message: MessageId) -> Result<(), Error> {
        self.act("deleteMessage", json!({"chat_id": chat, "message_id": message}))
    }

    /// Stops the button's spinner and shows `text`, if there is any, cut to the 200 characters allowed.
    pub fn answer_callback_query(&self, query_id: &str, text: &str) -> Result<(), Error> {
        self.act("answerCallbackQuery", json!({"callback_query_id": query_id, "text": text::start_of(text, 200)}))
    }

    /// Shows "typing" for 5 s, or until our next message.
    pub fn send_typing(&self, place: Place) -> Result<(), Error> {
        self.act(
            "sendChatAction",
            json!({"chat_id": place.chat, "message_thread_id": place.thread, "action": "typing"}),
        )
    }

    /// The caption may be empty, and may have up to 1024 characters.
    pub fn send_document(
        &self,
        place: Place,
        name: &str,
        bytes: &[u8],
        caption: &Formatted,
        options: &SendOptions,
    ) -> Result<MessageId, Error> {
        if bytes.len() as u64 > UPLOAD_LIMIT {
            return Err(Error::too_large(UPLOAD_LIMIT, "send"));
        }
        let mut params = send_params(place, options);
        params["caption"] = json!(caption.text);
        params["caption_entities"] = json!(caption.entities);
        let form = multipart::with_document(&without_nulls(params), name, bytes);
        self.post("sendDocument", &form.content_type, &form.body, FILE_PATIENCE).map(|sent: Sent| sent.message_id)
    }

    pub fn download(&self, file: &IncomingFile) -> Result<Vec<u8>, Error> {
        let too_large = || Error::too_large(DOWNLOAD_LIMIT, "receive");
        if file.size.is_some_and(|size| size > DOWNLOAD_LIMIT) {
            return Err(too_large());
        }
        let FileLocation { file_path } = match self.call("getFile", json!({"file_id": file.id}), FILE_PATIENCE) {
            Err(Error::Refused(why)) if why.contains("too big") => return Err(too_large()),
            other => other?,
        };
        // A server run with `--local` names a file on its disk. The path holds the token, so no error shows it.
        let bytes = if self.is_self_hosted && file_path.starts_with('/') {
            let unreadable =
                |error| Error::Refused(format!("cannot read the Bot API server's copy of the file: {error}"));
            File::open(&file_path).and_then(read_past_limit).map_err(unreadable)?
        } else {
            self.fetch(&file_path)?
        };
        if bytes.len() as u64 > DOWNLOAD_LIMIT { Err(too_large()) } else { Ok(bytes) }
    }

    /// In a group it takes an admin who may manage topics.
    pub fn create_topic(&self, chat: ChatId, name: &str) -> Result<ThreadId, Error> {
        let params = json!({"chat_id": chat, "name": name});
        self.call("createForumTopic", params, CALL_PATIENCE).map(|it: Topic| it.message_thread_id)
    }

    pub fn delete_topic(&self, chat: ChatId, thread: ThreadId) -> Result<(), Error> {
        self.act("deleteForumTopic", json!({"chat_id": chat, "message_thread_id": thread}))
    }

    /// Takes names and descriptions. A name has 1 to 32 of `a-z`, `0-9` and `_`.
    pub fn set_my_commands(&self, commands: &[(&str, &str)]) -> Result<(), Error> {
        let to_wire = |(name, description): &(&str, &str)| json!({"command": name, "description": description});
        self.act("setMyCommands", json!({"commands": commands.iter().map(to_wire).collect::<Value>()}))
    }

    /// The label and address of a Mini App for a private chat's menu button, or the usual list of commands.
    pub fn set_menu_button(&self, chat: ChatId, app: Option<(&str, &str)>) -> Result<(), Error> {
        let to_wire = |(label, url)| json!({"type": "web_app", "text": label, "web_app": {"url": url}});
        let button = app.map_or_else(|| json!({"type": "default"}), to_wire);
        self.act("setChatMenuButton", json!({"chat_id": chat, "menu_button": button}))
    }

    fn edit(&self, method: &str, params: Value) -> Result<(), Error> {
        match self.act(method, params) {
            Err(Error::Refused(why)) if why.to_lowercase().contains("not modified") => Ok(()),
            other => other,
        }
    }

    fn act(&self, method: &str, params: Value) -> Result<(), Error> {
        self.call::<Value>(method, params, CALL_PATIENCE).map(drop)
    }

    fn call<T: DeserializeOwned>(&self, method: &str, params: Value, patience: Duration) -> Result<T, Error> {
        let body = without_nulls(params).to_string();
        self.post(method, "application/json", body.as_bytes(), patience)
    }

    fn post<T: DeserializeOwned>(
        &self,
        method: &str,
        content_type: &str,
        body: &[u8],
        patience: Duration,
    ) -> Result<T, Error> {
        let url = format!("{}/bot{}/{method}", self.base_url, self.token);
        let headers = &[("Content-Type", content_type)];
        let request = Request { method: "POST", url: &url, headers, body: Some(body), patience: Some(patience) };
        let result = self.read_answer(self.http.send(&request).map_err(|error| self.transient(error))?)?;
        // Not transient: the call went through, and repeating it could post twice.
        serde_json::from_value(result)
            .map_err(|error| Error::Refused(self.redact(format!("unexpected answer to {method}: {error}"))))
    }

    fn fetch(&self, file_path: &str) -> Result<Vec<u8>, Error> {
        let path: Vec<String> = file_path.split('/').map(http::encode).collect();
        let url = format!("{}/file/bot{}/{}", self.base_url, self.token, path.join("/"));
        let request = Request { method: "GET", url: &url, headers: &[], body: None, patience: Some(FILE_PATIENCE) };
        let response = self.http.send(&request).map_err(|error| self.transient(error))?;
        match response.status() {
            200 => read_past_limit(response.into_reader()).map_err(|error| self.transient(error)),
            404 => Err(Error::Refused("the Bot API server lacks the file; a self-hosted one needs --local".into())),
            status => Err(self.read_answer(response).err().unwrap_or_else(|| self.transient(format!("HTTP {status}")))),
        }
    }

    fn read_answer(&self, response: Response) -> Result<Value, Error> {
        let status = response.status();
        let header_pause = response.header("Retry-After").and_then(|seconds| seconds.parse().ok());
        let pause = |stated: Option<u64>| {
            Error::RateLimited(Duration::from_secs(stated.or(header_pause).unwrap_or(UNSTATED_PAUSE_SECONDS)))
        };
        let body = response.into_bytes().map_err(|error| self.transient(error))?;
        let Ok(answer) = json::from_slice::<Answer>(&body) else {
            return Err(match status {
                413 => Error::Refused("the request is too large for the Bot API server".into()),
                429 => pause(None),
                _ => self.transient(format!("HTTP {status} from something other than the Bot API")),
            });
        };
        match answer.parameters {
            _ if answer.ok => Ok(answer.result),
            Advice { migrate_to_chat_id: Some(chat), .. } => Err(Error::Migrated(chat)),
            Advice { retry_after, .. } if status == 429 => Err(pause(retry_after)),
            _ => Err(Error::from_refusal(status, self.redact(answer.description.unwrap_or(format!("HTTP {status}"))))),
        }
    }

    fn transient(&self, why: impl fmt::Display) -> Error {
        Error::Transient(self.redact(why.to_string()))
    }

    /// The token is in every URL, and a proxy or server may quote that.
    fn redact(&self, text: String) -> String {
        text.replace(&self.token, "<token>").replace(&http::encode(&self.token), "<token>")
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Api").field("base_url", &self.redact(self.base_url.clone())).finish_non_exhaustive()
    }
}

fn send_params(place: Place, options: &SendOptions) -> Value {
    let reply_box = |hint| json!({"force_reply": true, "input_field_placeholder": hint});
    json!({
        "chat_id": place.chat,
        "message_thread_id": place.thread,
        "reply_parameters": options.reply_to.map(|id| json!({"message_id": id, "allow_sending_without_reply": true})),
        "disable_notification": options.silent,
        "reply_markup": options.asks_reply.as_ref().map(reply_box).or_else(|| markup(&options.keyboard)),
    })
}

fn edit_params(chat: ChatId, message: MessageId, keyboard: &[Vec<Button>]) -> Value {
    json!({"chat_id": chat, "message_id": message, "reply_markup": markup(keyboard)})
}

fn with_text(mut params: Value, text: &Formatted) -> Value {
    params["text"] = json!(text.text);
    params["entities"] = json!(text.entities);
    params["link_preview_options"] = json!({"is_disabled": true});
    params
}

fn markup(keyboard: &[Vec<Button>]) -> Option<Value> {
    (!keyboard.is_empty()).then(|| json!({"inline_keyboard": keyboard}))
}

/// Stops one byte past the download limit, which is enough to tell that it was passed.
fn read_past_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(DOWNLOAD_LIMIT + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
