//! JSON numbers, compared exactly however they are spelled and however many digits they have.

use std::cmp::Ordering;

use compact_str::{CompactString, format_compact};

/// Up to here, zeros are written out rather than as an exponent.
const MAX_ZEROS: i64 = 40;

/// The one spelling of a number: `1`, `1.0` and `10e-1` are all `1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::compare) struct Number(pub CompactString);

impl Number {
    /// `text` is a valid JSON number.
    pub fn new(text: &str) -> Self {
        if text.len() <= MAX_ZEROS as usize
            && text != "-0"
            && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
        {
            return Self(text.into());
        }
        let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |rest| ("-", rest));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let Ok(exponent) = exponent.parse::<i32>() else { return Self(text.into()) };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format_compact!("{whole}{fraction}");
        let digits = all.trim_matches('0');
        // The value is `digits` times ten to this.
        let scale = i64::from(exponent) - fraction.len() as i64
            + (all.len() - all.trim_end_matches('0').len()) as i64;
        let point = digits.len() as i64 + scale;
        let zeros = |count: i64| "0".repeat(count as usize);
        Self(if digits.is_empty() {
            "0".into()
        } else if scale > MAX_ZEROS || point < -MAX_ZEROS {
            format_compact!("{sign}{digits}e{scale}")
        } else if scale >= 0 {
            format_compact!("{sign}{digits}{}", zeros(scale))
        } else if point > 0 {
            format_compact!("{sign}{}.{}", &digits[..point as usize], &digits[point as usize..])
        } else {
            format_compact!("{sign}0.{}{digits}", zeros(-point))
        })
    }

    pub fn approximate(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    /// Whether they differ as floating-point error would make them, or rounding in another way or to fewer digits.
    pub fn is_rounding_of(&self, other: &Self) -> bool {
        let decimals =
            |number: &Self| number.0.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        let (fewer, more) = (decimals(self).min(decimals(other)), decimals(self).max(decimals(other)));
        let (left, right) = (self.approximate(), other.approximate());
        let (gap, size) = ((left - right).abs(), left.abs().max(right.abs()));
        if more == 0 {
            // Whole numbers lose digits only by passing through a float.
            return gap <= f64::EPSILON * size && size.is_finite();
        }
        // Cents that are rounded half up or half to even are a whole unit apart.
        let unit = if more >= 2 && fewer + 1 >= more { 10f64.powi(-more) } else { 0.0 };
        let allowed = unit.max(0.5 * 10f64.powi(-fewer)) * 1.000_001;
        gap <= 1e-12 * size.max(1.0) || (gap <= allowed && gap <= size / 50.0)
    }

    pub fn is_within(&self, tolerance: f64, other: &Self) -> bool {
        if let (Ok(left), Ok(right)) = (self.0.parse::<i128>(), other.0.parse::<i128>()) {
            return left.abs_diff(right) <= tolerance as u128;
        }
        // In binary 1.01 - 1 is a little over 0.01. That rounding is forgiven, but only while it is
        // far smaller than the tolerance: otherwise it would hide a real difference.
        let (left, right) = (self.approximate(), other.approximate());
        let rounding = 2.0 * f64::EPSILON * left.abs().max(right.abs());
        rounding <= tolerance / 16.0 && (left - right).abs() <= tolerance + rounding && tolerance > 0.0
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.approximate().total_cmp(&other.approximate()).then_with(|| self.0.cmp(&other.0))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::Number;

    #[test]
    fn a_number_has_one_spelling() {
        for (text, expected) in [
            ("1.0", "1"),
            ("10e-1", "1"),
            ("1E+3", "1000"),
            ("-0", "0"),
            ("-0.0e5", "0"),
            ("-12.50", "-12.5"),
            ("0.00120", "0.0012"),
            ("1e400", "1e400"),
            ("1.5e-400", "15e-401"),
            ("123456789012345678901234567890.0", "123456789012345678901234567890"),
            (&format!("1{}", "0".repeat(50)), "1e50"),
        ] {
            assert_eq!(Number::new(text).0, expected);
        }
    }

    #[test]
    fn a_tolerance_is_inclusive_and_hides_nothing_beyond_it() {
        for (left, right, tolerance, expected) in [
            ("1", "1.01", 0.01, true),
            ("1", "1.0100001", 0.01, false),
            ("1250", "1249", 1.0, true),
            ("9007199254740993", "9007199254740992", 0.5, false),
            ("1e60", "1.00000000000000000001e60", 0.5, false),
            ("1e400", "2e400", 1.0, false),
        ] {
            assert_eq!(
                Number::new(left).is_within(tolerance, &Number::new(right)),
                expected,
                "{left} {right}"
            );
        }
    }
}
