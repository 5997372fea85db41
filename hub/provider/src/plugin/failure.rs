//! Why a call failed, and what its words say of the cloud.

/// How Go's HTTP client and the clouds' own say that a request may have been carried out all the same.
const DOUBTS: [&str; 16] = [
    "eof",
    "connection reset",
    "broken pipe",
    "timeout",
    "timed out",
    "deadline exceeded",
    "context canceled",
    "connection was closed",
    "server closed",
    "stream error",
    "goaway",
    "internal server error",
    "bad gateway",
    "service unavailable",
    "internalerror",
    "giving up after",
];
/// How they say that it has not.
const REFUSALS: [&str; 10] = [
    "connection refused",
    "no such host",
    "already exists",
    "denied",
    "forbidden",
    "unauthorized",
    "authentication failed",
    "not authorized",
    "bad request",
    "pq",
];

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// In the provider's words.
    #[error("{0}")]
    Refused(String),
    #[error("the plugin gave no answer: {0}")]
    Lost(String),
}

impl Failure {
    /// Whether an import was refused for want of the resource. This is never grounds for taking a resource to be gone.
    pub(crate) fn says_absent(&self) -> bool {
        let words = self.to_string().to_lowercase().replace(' ', "");
        !self.is_garbled() && ["notfound", "notexist", "non-existent", "nosuch"].iter().any(|part| words.contains(part))
    }

    /// Whether the cloud may have done what was asked. A provider reports a lost reply as it does a refusal, so this
    /// goes by its words, and doubts those that it does not know.
    pub(crate) fn leaves_doubt(&self) -> bool {
        self.is_garbled() || !self.says(&REFUSALS, 400..=429)
    }

    fn is_garbled(&self) -> bool {
        matches!(self, Self::Lost(_)) || self.says(&DOUBTS, 500..=530)
    }

    fn says(&self, phrases: &[&str], statuses: std::ops::RangeInclusive<u16>) -> bool {
        let words = self.to_string().to_lowercase();
        let has = |phrase: &&str| {
            let is_whole =
                |(at, _)| !words[at..][phrase.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_');
            words.match_indices(phrase).any(is_whole)
        };
        let numbers =
            words.split([' ', ',', ':', '\'', '"', '=', '(', ')', '[', ']']).map(|word| word.trim_end_matches('.'));
        phrases.iter().any(has) || numbers.filter_map(|word| word.parse().ok()).any(|number| statuses.contains(&number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_that_the_cloud_gave_leaves_no_doubt() {
        let cases = [
            (r#"Post "https://api.example.com/things": EOF"#, true),
            ("read tcp 10.0.0.1:5000: connection reset by peer", true),
            ("https response error StatusCode: 503, RequestID: 1", true),
            ("timeout while waiting for state to become 'available'", true),
            ("POST https://api.example.com/things giving up after 1 attempt(s)", true),
            ("https response error StatusCode: 403, AccessDenied", false),
            ("dial tcp 10.0.0.1:443: connect: connection refused", false),
            ("unexpected end of JSON input", true),
            ("the gateway answered [524]", true),
            ("StatusCode: 400, InvalidParameter: geofence 5000 is above timeout_seconds", false),
        ];
        for (words, doubt) in cases {
            assert_eq!(Failure::Refused(words.to_owned()).leaves_doubt(), doubt, "{words}");
        }
    }
}
