/// A finite float as Go's `%g` prints it: with that many significant digits, or the fewest that identify it.
pub fn format_float(number: f64, digits: Option<usize>) -> String {
    let scientific = match digits {
        Some(digits) => format!("{number:.*e}", digits.saturating_sub(1)),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    if exponent < -4 || exponent >= digits.unwrap_or(6) as i32 {
        let mantissa =
            if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
        return format!("{mantissa}e{exponent:+03}");
    }
    scientific.parse().unwrap_or(number).to_string()
}

/// A finite float as Go's JSON encoder prints it.
pub(crate) fn json_float(number: f64) -> String {
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return number.to_string();
    }
    let scientific = format!("{number:e}");
    if scientific.contains("e-") { scientific } else { scientific.replace('e', "e+") }
}
