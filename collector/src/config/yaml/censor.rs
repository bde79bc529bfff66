//! Keeps secrets out of errors about the config. A slip can put one where a key or a name belongs.

const WITHHELD: &str = "(withheld)";
/// The sections in which any value may be a secret, however much it looks like a word.
const SECRET_SECTIONS: [&str; 5] = ["webhook", "slack", "pagerduty", "alertmanager", "heartbeat"];
const LONGEST_AMOUNT: usize = 10;
const LONGEST_NAME: usize = 30;

/// Rewrites what a parser says about one file.
pub(super) struct Censor<'a> {
    file: &'a str,
    is_among_secrets: bool,
}

impl<'a> Censor<'a> {
    /// For an error under these keys.
    pub(super) fn new<'k>(file: &'a str, mut keys: impl Iterator<Item = &'k str>) -> Self {
        Self { file, is_among_secrets: keys.any(|key| SECRET_SECTIONS.contains(&key)) }
    }

    /// A key of the error's path.
    pub(super) fn key<'k>(&self, key: &'k str) -> &'k str {
        let is_shown =
            if self.is_among_secrets { self.is_key(key) } else { key.split(' ').all(is_plain) };
        if is_shown { key } else { WITHHELD }
    }

    /// The message, without the words from the file that could be secret.
    pub(super) fn message(&self, message: &str) -> String {
        let mut is_quoted = false;
        let mut censored = String::new();
        for piece in message.split_inclusive(is_break) {
            let word = piece.trim_end_matches(is_break);
            let is_suspect =
                !is_plain(word) || (self.is_among_secrets && is_quoted && !self.is_key(word));
            let is_from_file = self.file.contains(word.split('\\').next().unwrap_or_default());
            censored +=
                if is_suspect && is_from_file && !word.is_empty() { WITHHELD } else { word };
            censored += &piece[word.len()..];
            is_quoted ^= piece.ends_with(['`', '"']);
        }
        censored
    }

    fn is_key(&self, word: &str) -> bool {
        let ends = [":", "\":", "':"];
        is_plain(word) && ends.iter().any(|end| self.file.contains(&format!("{word}{end}")))
    }
}

fn is_break(character: char) -> bool {
    character.is_whitespace() || "`\",".contains(character)
}

/// A short amount, or a name with no digits. URLs, tokens and keys are neither.
fn is_plain(word: &str) -> bool {
    let word = word.trim_matches(|edge: char| edge.is_ascii_punctuation());
    let is_amount = word.starts_with(|first: char| first.is_ascii_digit());
    if is_amount {
        word.len() <= LONGEST_AMOUNT
    } else {
        word.len() <= LONGEST_NAME
            && word.chars().all(|it| it.is_alphabetic() || "_-.'".contains(it))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn error(text: &str) -> String {
        format!("{:#}", Config::parse(text).unwrap_err())
    }

    fn receiver(rest: &str) -> String {
        format!("alerts:\n  receivers:\n  - name: ops\n    {rest}\n")
    }

    #[test]
    fn a_misplaced_secret_is_not_repeated() {
        let secrets = [
            "https://hooks.example.com/services/T0/B0/hush",
            "xoxb-1234-hush",
            "0123456789abcdef0123456789abhush",
            "hush2",
        ];
        let anywhere = [
            "@: x",
            "cluster_name: a @",
            "rules: {clear_after: @}",
            "rules: {disabled: [@]}",
            "alerts: {@: 1, @: 2}",
            "alerts: {receivers: [{@}]}",
            "alerts: {receivers: [@]}",
            "alerts: {receivers: [{route: {severity: @}}]}",
        ];
        for (secret, slip) in secrets.iter().flat_map(|it| anywhere.map(|slip| (it, slip))) {
            let message = error(&slip.replace('@', secret));
            assert!(!message.contains("hush") && message.contains("line 1"), "{message}");
        }
        let in_a_receiver = [
            "slack: @",
            "slack: {@}",
            "slack: {url:@}",
            "pagerduty: {routing_key: a, @}",
            "pagerduty: {routing_key: [@]}",
            "pagerduty: {routing_key: {@}}",
            "pagerduty: {routing_key: *@}",
            "pagerduty: {routing_key: \"@}",
            "webhook: {url: 'https://a.example', headers: {Bearer @}}",
            "webhook: {url: 'https://a.example', headers: [@]}",
        ];
        for secret in secrets.into_iter().chain(["hush"]) {
            for slip in in_a_receiver {
                let message = error(&receiver(&slip.replace('@', secret)));
                assert!(!message.contains("hush"), "{slip}: {message}");
            }
        }
    }

    #[test]
    fn a_misspelt_key_beside_a_secret_is_still_named() {
        let message = error(&receiver("pagerduty: {routing-key: hush}"));
        assert!(
            message.contains("pagerduty.routing-key: unknown field `routing-key`"),
            "{message}"
        );
    }
}
