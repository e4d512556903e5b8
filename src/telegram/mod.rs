//! The Telegram Bot API: its wire types, a client, and text in the form that Telegram takes.

mod api;
mod entity;
mod error;
mod formatted;
mod multipart;
mod render;
mod rich;
mod split;
mod table;
mod typed;
mod url;
mod wire;

pub use api::{Api, Button, ButtonTarget, DOWNLOAD_LIMIT, Keyboard, PUBLIC_URL, SendOptions, UPLOAD_LIMIT};
pub use entity::{Entity, EntityKind};
pub use error::Error;
pub use formatted::Formatted;
pub use render::render;
pub use wire::{
    CallbackQuery, Chat, ChatId, ChatKind, IncomingFile, Message, MessageId, Place, Quote, ThreadId, Update, User,
    UserId,
};
