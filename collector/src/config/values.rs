//! Values that are checked as they are read, from the config file or a flag.

use std::{fmt, ops::Deref, str::FromStr};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

/// Lets serde read a type through its `FromStr`.
macro_rules! from_text {
    ($($name:ty),+) => {$(
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                String::deserialize(source)?.trim().parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

from_text!(Period, Percent, Name, SecretUrl, PageUrl);

/// A length of time such as `500ms`, `1h30m` or `7d`, from zero to ten years.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String)]
pub struct Period(SignedDuration);

impl Period {
    const LONGEST: Self = Self::hours(10 * 366 * 24);

    /// So many milliseconds.
    pub const fn millis(millis: i64) -> Self {
        Self(SignedDuration::from_millis(millis))
    }

    /// So many seconds.
    pub const fn seconds(seconds: i64) -> Self {
        Self(SignedDuration::from_secs(seconds))
    }

    /// So many minutes.
    pub const fn minutes(minutes: i64) -> Self {
        Self(SignedDuration::from_mins(minutes))
    }

    /// So many hours.
    pub const fn hours(hours: i64) -> Self {
        Self(SignedDuration::from_hours(hours))
    }
}

impl Deref for Period {
    type Target = SignedDuration;

    fn deref(&self) -> &SignedDuration {
        &self.0
    }
}

impl Serialize for Period {
    fn serialize<S: serde::Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        target.collect_str(&format_args!("{:#}", self.0))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.to_lowercase().parse::<Span>();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .map(Self)
            .ok()
            .filter(|period| !period.is_negative() && *period <= Self::LONGEST)
            .ok_or_else(|| format!("{text:?} is not a duration such as 500ms, 30s, 5m, 2h or 7d"))
    }
}

/// A share such as `5%`. The sign is required, since `0.5` could mean two things.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Percent(pub f64);

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.strip_suffix('%')
            .and_then(|number| number.trim().parse().ok())
            .filter(|number| (0.0..=100.0).contains(number))
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a share from 0% to 100%, with its % sign"))
    }
}

/// The name of a cluster, a receiver or a metadata key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ToSchema)]
pub struct Name(String);

impl Name {
    /// The name of a cluster that was given none.
    pub fn default_cluster() -> Self {
        Self("default".to_owned())
    }

    /// The name of the receiver made from the `position`th `--webhook`, counting from 1.
    pub fn webhook_flag(position: usize) -> Self {
        Self(if position == 1 { "webhook".to_owned() } else { format!("webhook-{position}") })
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
        if (1..=128).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(Self(text.to_owned()))
        } else {
            Err(format!("{text:?} is not a name of 1 to 128 letters, digits, '.', '-' or '_'"))
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// An HTTP URL that is never printed, since a webhook's path is often its password.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretUrl(Url);

impl SecretUrl {
    /// The URL, to make a request with.
    pub fn expose(&self) -> &Url {
        &self.0
    }

    pub(super) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }
}

impl FromStr for SecretUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self(url)),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err("the URL must start with http:// or https://".to_owned())
            }
            Err(error) => Err(format!("the URL is invalid: {error}")),
        }
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SecretUrl(..)")
    }
}

/// Where people open the status page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PageUrl(Url);

impl PageUrl {
    /// The page of a collector on this machine, or of one behind `kubectl port-forward`.
    #[allow(clippy::missing_panics_doc, reason = "every port makes a valid URL")]
    pub fn localhost(port: u16) -> Self {
        format!("http://localhost:{port}/").parse().expect("a valid URL")
    }

    /// The address of `path`, which has no leading slash and needs no escaping.
    pub fn link(&self, path: &str) -> String {
        format!("{}/{path}", self.0.as_str().trim_end_matches('/'))
    }
}

impl FromStr for PageUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let SecretUrl(url) = text.parse()?;
        if !url.username().is_empty() || url.password().is_some() {
            Err("it goes out with every alert, so it must hold no login".to_owned())
        } else if url.query().is_some() || url.fragment().is_some() || text.len() > 500 {
            Err("it must be at most 500 characters, with no ? or # part".to_owned())
        } else {
            Ok(Self(url))
        }
    }
}
