//! JSON for programs that read it as YAML.

fn unsafe_in_yaml(c: char) -> bool {
    matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// YAML, as which an API server reads an apply and Helm its values, refuses or folds some characters that JSON leaves bare.
pub fn escape_for_yaml(json: String) -> String {
    if !json.contains(unsafe_in_yaml) {
        return json;
    }
    json.chars().map(|c| if unsafe_in_yaml(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
