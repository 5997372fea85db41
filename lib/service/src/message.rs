//! Wording for logs and statuses, which must stay short however much there is to say.

use std::{error::Error, fmt::Display};

/// An error and its causes on one line, with no cause said twice and the API server's own words for its refusals.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |&cause| cause.source()).collect();
    let mut text = String::new();
    // An error that wraps a refusal quotes its whole `Debug` form, so only the words before that are kept.
    if let Some(status) = causes.last().and_then(|last| last.downcast_ref::<Box<kube::core::Status>>()) {
        causes.pop();
        causes.retain(|cause| !cause.to_string().contains("ApiError"));
        causes.iter().for_each(|cause| text += &format!("{cause}: "));
        return text + status.message.trim();
    }
    for cause in causes {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text
}

/// At most `bytes` of a text, with a mark where it was cut.
pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(bytes.saturating_sub(3))])
}

/// "1 cluster", "2 clusters".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first three items, and how many more there are.
pub fn sample(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown} (and {more} more)"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_given_in_the_servers_words() {
        let refusal = kube::Error::Api(kube::core::Status::failure("pods is forbidden", "Forbidden").boxed());
        assert_eq!(describe(&refusal), "pods is forbidden");
        assert_eq!(describe(&*anyhow::Error::new(refusal).context("cannot list")), "cannot list: pods is forbidden");
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clip("ééééé", 8), "éé...");
        assert_eq!(clip("ééééé", 10), "ééééé");
    }
}
