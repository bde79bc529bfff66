//! Parses YAML so that an error names the key as well as the line.

mod censor;

use anyhow::anyhow;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_path_to_error::{Path, Segment};

use self::censor::Censor;

#[allow(clippy::result_large_err, reason = "the parser's own error type")]
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    // Snippets are off because the lines around a mistake may hold a webhook's secret.
    let options = serde_saphyr::options! { with_snippet: false };
    let mut path = None;
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |source| {
        serde_path_to_error::deserialize(source).map_err(|error| {
            path = Some(error.path().clone());
            error.into_inner()
        })
    });
    parsed.map_err(|error| {
        let censor = Censor::new(text, path.iter().flatten().filter_map(key_of));
        let key = path.map(|path| spell(&path, &censor)).filter(|key| !key.is_empty());
        let pasted = text.lines().position(|line| line.contains('\u{a0}')).map(|index| {
            format!("line {} has a no-break space (U+00A0), which is no space in YAML", index + 1)
        });
        let error = anyhow!(censor.message(&error.to_string()));
        key.into_iter().chain(pasted).fold(error, anyhow::Error::context)
    })
}

fn key_of(segment: &Segment) -> Option<&str> {
    match segment {
        Segment::Map { key } | Segment::Enum { variant: key } => Some(key),
        Segment::Seq { .. } | Segment::Unknown => None,
    }
}

/// For example `alerts.receivers[0].name`.
fn spell(path: &Path, censor: &Censor) -> String {
    let steps = path.iter().filter_map(|segment| match segment {
        Segment::Seq { index } => Some(format!("[{index}]")),
        other => Some(format!(".{}", censor.key(key_of(other)?))),
    });
    steps.collect::<String>().trim_start_matches('.').to_owned()
}

/// Reads a key with nothing under it, as is left when its contents are commented out, as the default.
pub(super) fn or_default<'de, D, T>(source: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(source).map(Option::unwrap_or_default)
}
