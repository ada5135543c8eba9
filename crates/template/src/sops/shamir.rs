//! Shamir's secret sharing over the field of AES, with which sops splits a data key among key groups.

/// A share is one y for each byte of the secret, then its x. `None` if the shares do not belong together.
pub(super) fn combine(shares: &[Vec<u8>]) -> Option<Vec<u8>> {
    let points: Vec<(&u8, &[u8])> = shares.iter().map(|share| share.split_last()).collect::<Option<_>>()?;
    let mut secret = vec![0; points.first()?.1.len()];
    for (index, &(x, ys)) in points.iter().enumerate() {
        let mut others = points.iter().enumerate().filter(|(at, _)| *at != index).map(|(_, (other, _))| **other);
        // Lagrange's basis polynomial, at zero.
        let weight = others.try_fold(1, |weight, other| Some(multiply(weight, multiply(other, invert(other ^ x)?))))?;
        if ys.len() != secret.len() {
            return None;
        }
        secret.iter_mut().zip(ys).for_each(|(byte, y)| *byte ^= multiply(*y, weight));
    }
    Some(secret)
}

/// With no branch on its input.
fn multiply(a: u8, b: u8) -> u8 {
    (0..8).rev().fold(0, |product: u8, bit| (product << 1) ^ ((product >> 7) * 0x1b) ^ (((b >> bit) & 1) * a))
}

fn invert(value: u8) -> Option<u8> {
    (1..=u8::MAX).find(|inverse| multiply(value, *inverse) == 1)
}
