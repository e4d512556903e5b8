//! Dates, which the standard library lacks.

use std::{fmt, mem};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Date {
    pub year: i32,
    pub month: i32,
    pub day: i32,
    pub hour: i32,
    pub minute: i32,
    pub second: i32,
    weekday: i32,
}

type Convert = unsafe extern "C" fn(*const libc::time_t, *mut libc::tm) -> *mut libc::tm;

impl Date {
    pub fn utc(epoch_ms: u64) -> Date {
        Date::by(libc::gmtime_r, epoch_ms)
    }

    pub fn local(epoch_ms: u64) -> Date {
        Date::by(libc::localtime_r, epoch_ms)
    }

    fn by(convert: Convert, epoch_ms: u64) -> Date {
        // SAFETY: both functions only fill the struct, for which all zeroes are valid.
        let parts = unsafe {
            let mut parts = mem::zeroed::<libc::tm>();
            convert(&((epoch_ms / 1000) as _), &mut parts);
            parts
        };
        Date {
            year: parts.tm_year + 1900,
            month: parts.tm_mon + 1,
            day: parts.tm_mday,
            hour: parts.tm_hour,
            minute: parts.tm_min,
            second: parts.tm_sec,
            weekday: parts.tm_wday,
        }
    }

    pub fn weekday(self) -> &'static str {
        ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"][self.weekday as usize % 7]
    }

    /// `YYYY-MM-DD`.
    pub fn day_only(self) -> String {
        format!("{}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

/// `YYYY-MM-DDTHH:MM:SSZ`.
pub fn iso(epoch_ms: u64) -> String {
    format!("{}Z", Date::utc(epoch_ms)).replace(' ', "T")
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:02}:{:02}:{:02}", self.day_only(), self.hour, self.minute, self.second)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_leap_day_is_named() {
        let date = super::Date::utc(1_709_210_096_000);
        assert_eq!((date.to_string().as_str(), date.weekday()), ("2024-02-29 12:34:56", "Thursday"));
    }
}
