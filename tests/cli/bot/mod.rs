//! tgagentp, through a stand-in for Telegram.

mod access;
mod cards;
mod commands;
mod desk;
mod faults;
mod files;
mod gateway;
mod phone;
mod review;
mod turns;
mod workers;
