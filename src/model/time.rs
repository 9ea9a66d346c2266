//! Instants and durations, in the spellings that hosts use.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, Utc};

use crate::de::read::{Scalar, scalar, schema};

/// An instant, to the microsecond.
///
/// ```
/// let time: assess::Time = "2026-06-04 11:00:00+02:00".parse()?;
/// assert_eq!(time.to_string(), "2026-06-04T09:00:00Z");
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(NonZeroU64);

pub(crate) const MINUTE: Duration = Duration::from_mins(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const DAY: Duration = Duration::from_hours(24);

/// How far ahead of ours another machine's clock may be.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// Unix times from here up are milliseconds; as seconds they would be after the year 5000.
const MILLISECONDS_FROM: f64 = 1e11;
/// The start of the year 10000, which RFC 3339 cannot write.
const END_MICROS: f64 = 253_402_300_800e6;

const YEAR_2: i64 = -62_104_060_800_000_000;
pub(crate) const YEAR_2000: i64 = 946_684_800_000_000;

impl Time {
    pub(crate) const MAX: Self = Self(NonZeroU64::MAX);

    /// Stored with a bias that keeps the order, so that an `Option<Time>` is no larger than a `Time`.
    pub(crate) fn from_micros(micros: i64) -> Self {
        Self(NonZeroU64::new((micros ^ i64::MIN).cast_unsigned()).unwrap_or(NonZeroU64::MIN))
    }

    pub(crate) fn micros(self) -> i64 {
        self.0.get().cast_signed() ^ i64::MIN
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.micros().saturating_sub(earlier.micros()).max(0).unsigned_abs())
    }

    pub(crate) fn plus(self, span: Duration) -> Self {
        Self::from_micros(
            self.micros().saturating_add_unsigned(span.as_micros().try_into().unwrap_or(u64::MAX)),
        )
    }

    pub(crate) fn minus(self, span: Duration) -> Self {
        Self::from_micros(
            self.micros().saturating_sub_unsigned(span.as_micros().try_into().unwrap_or(u64::MAX)),
        )
    }

    /// The start of the hour, day or other `unit` that this falls in, in UTC.
    pub(crate) fn floor(self, unit: Duration) -> Self {
        Self::from_micros(self.micros() - self.micros().rem_euclid((unit.as_micros() as i64).max(1)))
    }

    pub(crate) fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.micros()).unwrap_or_default()
    }

    fn text(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::AutoSi, true)
    }

    fn from_unix(number: f64) -> Option<Self> {
        let micros = (number * if number < MILLISECONDS_FROM { 1e6 } else { 1e3 }).round();
        (0.0..END_MICROS).contains(&micros).then_some(Self::from_micros(micros as i64))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        // A file can have any time, and chrono panics at one that is out of its range.
        let micros = |span: Duration| span.as_micros().min(END_MICROS as u128 - 1_000_000) as i64;
        let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
        Self::from_micros(since_1970.map_or_else(|before| -micros(before.duration()), micros))
    }
}

/// `Ok(None)` is a time that stands for "never": Go and .NET write that as the year 1.
fn read(value: Scalar<'_>) -> Result<Option<Time>, String> {
    let time = match value {
        Scalar::Bool(_) => None,
        // A date written as 20260604 would otherwise be a day in 1970.
        Scalar::Int(19_700_101..=21_991_231) => None,
        Scalar::Int(number) => Time::from_unix(number as f64),
        Scalar::Float(number) => Time::from_unix(number),
        Scalar::Text(text) => match (text.trim(), calendar(text.trim())) {
            ("", _) | (_, Some(..YEAR_2)) => return Ok(None),
            (_, Some(micros)) => (micros < END_MICROS as i64).then(|| Time::from_micros(micros)),
            (text, None) => unix(text),
        },
    };
    time.map(Some).ok_or_else(|| format!("{value} is not a time; write it as 2026-06-04T09:00:00Z"))
}

/// In microseconds. Accepts only dates that start with the year or name the month, because `04/06/2026` is ambiguous.
fn calendar(text: &str) -> Option<i64> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text).or_else(|_| DateTime::parse_from_rfc2822(text)) {
        return Some(time.timestamp_micros());
    }
    if !text.as_bytes().get(..4)?.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let upper = text.to_ascii_uppercase();
    let text = upper.trim_end_matches("UTC").trim_end().replace('/', "-").replace('T', " ");
    let zoned =
        ["%F %T%.f %#z", "%F %R %#z"].iter().find_map(|form| DateTime::parse_from_str(&text, form).ok());
    let naive =
        || ["%F %T%.f", "%F %R"].iter().find_map(|form| NaiveDateTime::parse_from_str(&text, form).ok());
    let date = || NaiveDate::parse_from_str(&text, "%F").ok()?.and_hms_opt(0, 0, 0);
    zoned
        .map(|time| time.timestamp_micros())
        .or_else(|| Some(naive().or_else(date)?.and_utc().timestamp_micros()))
}

/// A Unix time in quotes, or in PowerShell's `/Date(...)/`. Other lengths are likelier dates such as `20260604`.
fn unix(text: &str) -> Option<Time> {
    let number = text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")).unwrap_or(text);
    let digits = number.bytes().take_while(u8::is_ascii_digit).count();
    matches!(digits, 9 | 10 | 13).then(|| Time::from_unix(number.parse().ok()?))?
}

/// A duration in its two largest units, rounded up so that waiting that long is enough.
pub(crate) fn spell(span: Duration) -> String {
    let seconds = span.as_secs().saturating_add(u64::from(span.subsec_nanos() > 0));
    let units = [(86_400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")];
    let Some((large, large_name, small, small_name)) = units.into_iter().find(|unit| seconds >= unit.0)
    else {
        return format!("{seconds}s");
    };
    let total = seconds.div_ceil(small);
    let per_large = large / small;
    match (total / per_large, total % per_large) {
        (whole, 0) => format!("{whole}{large_name}"),
        (whole, rest) => format!("{whole}{large_name} {rest}{small_name}"),
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        read(Scalar::Text(text))?
            .ok_or_else(|| "the time is empty; write it as 2026-06-04T09:00:00Z".to_owned())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

scalar!(Time, "a time such as 2026-06-04T09:00:00Z", |value| match read(value)? {
    Some(time) if time.micros() < YEAR_2000 => {
        Err(format!(
            "{value} is before the year 2000, so its unit is wrong; write it as 2026-06-04T09:00:00Z, or as null for never"
        ))
    }
    time => Ok(time),
});
schema!(Time, { "type": ["string", "number"], "examples": ["2026-06-04T09:00:00Z", 1_780_563_600] });

#[cfg(test)]
mod tests {
    use super::*;
    use crate::de::read::duration;

    #[test]
    fn every_spelling_gives_the_same_instant() {
        for text in [
            "2026-06-04T09:00:00Z",
            "2026-06-04t09:00:00z",
            "2026-06-04T09:00:00.000Z",
            "2026-06-04T09:00:00",
            "2026-06-04 09:00:00",
            "2026-06-04 09:00",
            "2026-06-04T09:00Z",
            "2026/06/04 09:00:00",
            "2026-06-04 09:00:00 UTC",
            "2026-06-04 09:00:00+00",
            "2026-06-04 11:00:00 +0200",
            "2026-06-04T11:00:00+02:00",
            "Thu, 04 Jun 2026 09:00:00 GMT",
            "1780563600",
            "1780563600000",
            "/Date(1780563600000)/",
        ] {
            assert_eq!(text.parse(), Ok(Time::from_micros(1_780_563_600_000_000)), "{text}");
        }
        assert_eq!("2026-06-04".parse::<Time>().unwrap().to_string(), "2026-06-04T00:00:00Z");
    }

    #[test]
    fn never_is_absent_and_ambiguity_is_refused() {
        for text in ["", " ", "0001-01-01T00:00:00Z", "0001-01-01T00:00:00"] {
            assert_eq!(read(Scalar::Text(text)), Ok(None), "{text}");
        }
        for text in
            ["yesterday", "04/06/2026", "04/06/26", "20260604", "2026-13-01", "2026-06-04 09:00 EST", "NaN"]
        {
            assert!(read(Scalar::Text(text)).is_err(), "{text}");
        }
        assert!(read(Scalar::Float(1e300)).is_err());
    }

    #[test]
    fn durations_read_in_any_case_and_are_spelled_rounded_up() {
        assert_eq!(duration("30M"), Ok(Duration::from_secs(1800)));
        assert!(duration("30").is_err());
        let spelled =
            [0, 59, 3600, 3601, 86_400 * 3, 86_400 + 1].map(|secs| spell(Duration::from_secs(secs)));
        assert_eq!(spelled, ["0s", "59s", "1h", "1h 1m", "3d", "1d 1h"]);
    }
}
