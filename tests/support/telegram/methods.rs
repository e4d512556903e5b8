//! The Bot API methods.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::request::Params;
use super::rules::{self, Refusal, Text, require};
use super::state::{File, Message, Shared, State};

type Outcome = Result<Value, Refusal>;

/// `method` is in lower case.
pub fn call(shared: &Shared, method: &str, params: &Params) -> Outcome {
    params.refuse_nulls()?;
    require(
        !params.fields.contains_key("parse_mode") || shared.lock().takes_markup,
        "the stand-in takes entities only, no parse_mode",
    )?;
    if method == "getupdates" {
        return get_updates(shared, params);
    }
    shared.change(|state| match method {
        "getme" => {
            let mut me = state.user_json(state.bot_id());
            me["can_read_all_group_messages"] = json!(!state.has_privacy_mode);
            Ok(me)
        }
        "getwebhookinfo" => {
            let url = if state.has_webhook { format!("https://hooks.example/{}", state.token) } else { String::new() };
            Ok(json!({"url": url, "has_custom_certificate": false, "pending_update_count": state.updates.len()}))
        }
        "deletewebhook" => {
            state.has_webhook = false;
            if params.json("drop_pending_updates") == true {
                state.updates.clear();
            }
            Ok(json!(true))
        }
        "sendmessage" => {
            let text = rules::message_text(params.text("text"), &params.json("entities"), "message is too long")?;
            send(state, params, text, None)
        }
        "senddocument" => send_document(state, params),
        "editmessagetext" => {
            let text = rules::message_text(params.text("text"), &params.json("entities"), "MESSAGE_TOO_LONG")?;
            edit(state, params, Some(text))
        }
        "editmessagereplymarkup" => edit(state, params, None),
        "deletemessage" => {
            target(state, params, "message to delete not found")?.deleted = true;
            Ok(json!(true))
        }
        "answercallbackquery" => answer_callback_query(state, params),
        "sendchataction" => {
            let is_known = ["typing", "upload_document", "upload_photo"].contains(&params.text("action"));
            require(is_known, "wrong parameter action in request")?;
            place(state, params).map(|_| json!(true))
        }
        "createforumtopic" => {
            let (chat, _) = place(state, params)?;
            require(!state.chat(chat).topics.is_empty(), "the chat is not a forum")?;
            require(!params.text("name").trim().is_empty(), "title must be non-empty")?;
            let thread = state.next_id();
            state.chat(chat).topics.insert(thread);
            state.made_topics.push((thread, params.text("name").into()));
            Ok(json!({"message_thread_id": thread, "name": params.text("name")}))
        }
        "deleteforumtopic" => {
            let (chat, thread) = place(state, params)?;
            state.chat(chat).topics.retain(|it| Some(*it) != thread);
            state.made_topics.retain(|it| Some(it.0) != thread);
            Ok(json!(true))
        }
        "getfile" => get_file(state, params),
        "setchatmenubutton" => match params.json("menu_button") {
            button if button["type"] == "default" => Ok(json!(true)),
            button => rules::mini_app(&button, params.number("chat_id").unwrap_or(1)).map(|_| json!(true)),
        },
        "setmycommands" => rules::commands(&params.json("commands")).map(|()| json!(true)),
        _ => Err(Refusal::new(404, "Not Found: method not found")),
    })
}

fn get_updates(shared: &Shared, params: &Params) -> Outcome {
    let offset = params.number("offset").unwrap_or(0);
    let mut seconds = params.number("timeout").unwrap_or(0).clamp(0, 50);
    let mut limit = params.number("limit").unwrap_or(100).clamp(1, 100);
    let poll = shared.change(|state| {
        if let Value::Array(kinds) = params.json("allowed_updates") {
            state.allowed_updates = kinds;
        }
        if offset < 0 {
            state.updates.drain(..state.updates.len().saturating_sub(offset.unsigned_abs() as usize));
        } else if offset <= state.last_update_id + 11 {
            state.updates.retain(|update| update["update_id"].as_i64() >= Some(offset));
        }
        // Telegram slows down a client that repeats itself.
        if let Some((_, at)) = state.previous_poll.replace((offset, Instant::now())).filter(|(old, _)| *old == offset) {
            seconds = if at.elapsed() < Duration::from_secs(3) { seconds.max(3) } else { seconds };
            limit = if at.elapsed() < Duration::from_millis(500) { 1 } else { limit };
        }
        state.newest_poll += 1;
        state.newest_poll
    });
    let state = shared.wait(Instant::now() + Duration::from_secs(seconds as u64), |state| {
        !state.updates.is_empty() || state.newest_poll != poll || state.has_webhook || state.is_down
    });
    if state.has_webhook {
        return Err(Refusal::new(409, "Conflict: can't use getUpdates method while webhook is active"));
    }
    if state.newest_poll != poll {
        return Err(Refusal::new(409, "Conflict: terminated by other getUpdates request"));
    }
    Ok(state.updates.iter().take(limit as usize).cloned().collect())
}

fn send_document(state: &mut State, params: &Params) -> Outcome {
    let file = params.document.as_ref().ok_or(Refusal::bad_request("there is no document in the request"))?;
    require(!file.bytes.is_empty(), "file must be non-empty")?;
    if file.bytes.len() > 50 << 20 {
        return Err(Refusal::new(413, "Request Entity Too Large"));
    }
    let caption = rules::caption(params.text("caption"), &params.json("caption_entities"))?;
    send(state, params, caption, Some(File { name: rules::file_name(&file.name), bytes: file.bytes.clone() }))
}

fn send(state: &mut State, params: &Params, text: Text, file: Option<File>) -> Outcome {
    let (chat, thread) = place(state, params)?;
    let reply = params.json("reply_parameters");
    let target = reply["message_id"].as_i64().and_then(|id| state.find(chat, id));
    let may_go = reply.is_null() || target.is_some() || reply["allow_sending_without_reply"] == true;
    require(may_go, "message to be replied not found")?;
    let mut message = Message {
        thread: thread.or(target.and_then(|target| target.thread)),
        entities: text.entities,
        reply_to: target.map(|target| target.id),
        silent: params.json("disable_notification") == true,
        buttons: rules::keyboard(&params.json("reply_markup"), chat)?,
        ..Message::new(chat, &text.text)
    };
    if let Some(file) = file {
        let id = format!("file{}", state.next_id());
        message.wire.insert("document".into(), json!({"file_id": id, "file_name": file.name}));
        state.files.insert(id, file.bytes.clone());
        message.file = Some(file);
    }
    report_damage(state, &text.damage, &text.text);
    let message = state.store(message, state.bot_id());
    Ok(state.message_json(&message))
}

fn edit(state: &mut State, params: &Params, text: Option<Text>) -> Outcome {
    let buttons = rules::keyboard(&params.json("reply_markup"), params.number("chat_id").unwrap_or(0))?;
    let message = target(state, params, "message to edit not found")?;
    require(message.from_bot, "message can't be edited")?;
    require(text.is_none() || message.file.is_none(), "there is no text in the message to edit")?;
    let unchanged = || Text { text: message.text.clone(), entities: message.entities.clone(), damage: Vec::new() };
    let Text { text, entities, damage } = text.unwrap_or_else(unchanged);
    let differs = (&text, &entities, &buttons) != (&message.text, &message.entities, &message.buttons);
    require(differs, "message is not modified: specified new message content and reply markup are exactly the same")?;
    (message.text, message.entities, message.buttons) = (text, entities, buttons);
    message.edits += 1;
    let message = message.clone();
    report_damage(state, &damage, &message.text);
    Ok(state.message_json(&message))
}

fn report_damage(state: &mut State, damage: &[&str], text: &str) {
    state.refusals.extend(damage.iter().map(|what| format!("{what} in {text:?}")));
}

fn answer_callback_query(state: &mut State, params: &Params) -> Outcome {
    require(params.text("text").chars().count() <= 200, "MESSAGE_TOO_LONG")?;
    let open = state.callback_answers.get_mut(params.text("callback_query_id")).filter(|answer| answer.is_none());
    let stale = Refusal::bad_request("query is too old and response timeout expired or query ID is invalid");
    *open.ok_or(stale)? = Some(params.text("text").into());
    Ok(json!(true))
}

fn get_file(state: &State, params: &Params) -> Outcome {
    let id = params.text("file_id");
    let bytes = state.files.get(id).ok_or(Refusal::bad_request("invalid file_id"))?;
    let path = match &state.local_directory {
        Some(directory) => {
            std::fs::write(directory.join(id), bytes).unwrap();
            json!(directory.join(id))
        }
        None => require(bytes.len() <= 20 << 20, "file is too big").map(|()| json!(format!("files/{id}")))?,
    };
    Ok(json!({"file_id": id, "file_unique_id": id, "file_size": bytes.len(), "file_path": path}))
}

pub fn download(state: &State, path: &str) -> Result<Vec<u8>, Refusal> {
    let id = path.strip_prefix("files/").filter(|_| state.local_directory.is_none());
    id.and_then(|id| state.files.get(id)).cloned().ok_or(Refusal::new(404, "Not Found"))
}

fn place(state: &State, params: &Params) -> Result<(i64, Option<i64>), Refusal> {
    let id = params.number("chat_id").ok_or(Refusal::bad_request("chat_id is empty"))?;
    let chat = state.chats.get(&id).ok_or(Refusal::bad_request("chat not found"))?;
    chat.refusal.clone().map_or(Ok(()), Err)?;
    let thread = params.number("message_thread_id");
    require(thread.is_none_or(|thread| thread != 1 && chat.topics.contains(&thread)), "message thread not found")?;
    Ok((id, thread))
}

fn target<'a>(state: &'a mut State, params: &Params, missing: &str) -> Result<&'a mut Message, Refusal> {
    let (chat, _) = place(state, params)?;
    params.number("message_id").and_then(|id| state.find_mut(chat, id)).ok_or(Refusal::bad_request(missing))
}
