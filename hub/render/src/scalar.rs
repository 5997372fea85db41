//! What an unquoted scalar means to kubectl, whose parser follows YAML 1.1 with some habits of Go's.

use serde_json::{Number, Value};

/// An infinity or NaN, which JSON cannot carry.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NotFinite;

pub(crate) fn resolve(text: &str) -> Result<Value, NotFinite> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Value::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Value::Bool(false),
        ".nan" | ".NaN" | ".NAN" => return Err(NotFinite),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return Err(NotFinite),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<Number> {
    let digits = unsigned(text);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'o' | b'O', ..] => (8, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<Number> {
    // Rust also reads "inf" and "nan", and a short hash such as 12e4567 overflows: all of those are strings.
    let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
    // kubectl goes through JSON, where 1.0 and 1e3 lose all sign of having been floats.
    if value.fract() == 0.0 && value.abs() < 2f64.powi(63) {
        Some((value as i64).into())
    } else {
        Number::from_f64(value)
    }
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let cases = json!({
            "0644": 420, "0o17": 15, "0x1F": 31, "-0b11": -3, "1_000": 1000, "089": 89, "1e3": 1000, "1.0": 1, ".5": 0.5,
            "yes": true, "on": true, "n": false, "~": null,
        });
        for (text, expected) in cases.as_object().unwrap() {
            assert_eq!(resolve(text).as_ref(), Ok(expected), "{text}");
        }
        for text in
            ["yEs", "tRue", "12e4567", "1:30", "2024-01-02", "=", "-inf", "+nan", "0x", "0x+1", "1.2.3", "-", "_1"]
        {
            assert_eq!(resolve(text), Ok(json!(text)));
        }
        assert_eq!(resolve("-.inf"), Err(NotFinite));
    }
}
