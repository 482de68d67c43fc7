//! Images are decoded where they enter. One that a provider refuses would fail every later request of its session.

use std::io::Cursor;
use std::sync::Mutex;

use candor_protocol::encoding::{Sentence, base64_bytes, one_of};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits, Rgb, RgbImage};
use serde::{Deserialize, Deserializer, Serialize, de};

/// The longest side of an image on entry, which is what the strictest vendor takes.
pub const MAX_IMAGE_SIDE: u32 = 2000;
/// The most bytes of a [`Picture`]. In base64 it stays well under the strictest vendor's 5 MB.
pub const MAX_IMAGE_BYTES: usize = 2 << 20;
/// The most that an image may take once decoded: 33 megapixels, or 25 with transparency.
const MAX_DECODED_BYTES: u64 = 96 << 20;
/// Images that decode to more than this do so one at a time, so that their memory does not add up.
const LARGE_DECODED_BYTES: u64 = 8 << 20;
const JPEG_QUALITY: u8 = 85;

static LARGE_DECODING: Mutex<()> = Mutex::new(());

/// A PNG or JPEG image that every vendor takes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Picture {
    /// `image/png` or `image/jpeg`.
    #[serde(deserialize_with = "media_type")]
    pub media_type: Sentence,
    /// At most [`MAX_IMAGE_BYTES`].
    #[serde(with = "base64_bytes")]
    pub bytes: Vec<u8>,
    /// In pixels.
    pub width: u32,
    /// In pixels.
    pub height: u32,
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Picture({}, {}x{}, {} bytes)", self.media_type, self.width, self.height, self.bytes.len())
    }
}

fn media_type<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Sentence, D::Error> {
    one_of(&["image/png", "image/jpeg"], deserializer)?.ok_or_else(|| de::Error::custom("expected a PNG or a JPEG"))
}

/// Why some bytes cannot be shown to a model as an image.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadImage {
    /// The bytes are something else.
    #[error("the data is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")]
    Unknown,
    /// The bytes begin as an image does, but cannot be decoded.
    #[error("the image is damaged or cut short. Save it again.")]
    Damaged,
    /// Decoding would take too much memory.
    #[error("the image has too many pixels: it would take over {} MiB decoded. Scale it down.", MAX_DECODED_BYTES >> 20)]
    TooLarge,
}

impl BadImage {
    fn of(error: ImageError) -> Self {
        if matches!(error, ImageError::Limits(_)) { Self::TooLarge } else { Self::Damaged }
    }
}

/// Decodes an image, and fits it to `max_side` and [`MAX_IMAGE_BYTES`]. A sound PNG or JPEG that fits is kept as it
/// is. GIF and WebP, which some vendors refuse, are converted; of an animation, the first frame is kept.
pub fn picture(bytes: &[u8], max_side: u32) -> Result<Picture, BadImage> {
    let format = image::guess_format(bytes).map_err(|_| BadImage::Unknown)?;
    let keepable = match format {
        ImageFormat::Png => bytes.ends_with(b"IEND\xAE\x42\x60\x82"),
        ImageFormat::Jpeg if !jpeg_is_whole(bytes) => return Err(BadImage::Damaged),
        ImageFormat::Jpeg => bytes.ends_with(b"\xFF\xD9"),
        ImageFormat::Gif | ImageFormat::WebP => false,
        _ => return Err(BadImage::Unknown),
    };
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(BadImage::of)?;
    let _lock = match decoder.total_bytes() {
        0 => return Err(BadImage::Damaged),
        size if size > MAX_DECODED_BYTES => return Err(BadImage::TooLarge),
        size => (size > LARGE_DECODED_BYTES).then(|| candor_share::lock(&LARGE_DECODING)),
    };
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder).map_err(BadImage::of)?;

    let max_side = max_side.max(1);
    if longest_side(&image) > max_side {
        image = image.thumbnail(max_side, max_side);
    } else if keepable && bytes.len() <= MAX_IMAGE_BYTES && orientation == Orientation::NoTransforms {
        return Ok(Picture::of(&image, format, bytes.to_vec()));
    }
    // Vendors differ on whether they heed a camera's rotation tag.
    image.apply_orientation(orientation);
    encode(image, format != ImageFormat::Jpeg).map_err(BadImage::of)
}

/// Tries PNG first where the source may be a screenshot, whose text JPEG would blur.
fn encode(mut image: DynamicImage, try_png: bool) -> Result<Picture, ImageError> {
    if try_png {
        let mut bytes = Vec::new();
        let encoder = PngEncoder::new_with_quality(&mut bytes, CompressionType::Default, FilterType::Adaptive);
        image.write_with_encoder(encoder)?;
        if bytes.len() <= MAX_IMAGE_BYTES {
            return Ok(Picture::of(&image, ImageFormat::Png, bytes));
        }
    }
    image = on_white(image).into();
    // Each round about halves the pixels, so the bytes soon fit.
    loop {
        let mut bytes = Vec::new();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))?;
        if bytes.len() <= MAX_IMAGE_BYTES {
            return Ok(Picture::of(&image, ImageFormat::Jpeg, bytes));
        }
        let side = longest_side(&image) * 3 / 4;
        image = image.thumbnail(side, side);
    }
}

/// JPEG has no transparency, and merely dropping it would turn dark text on a clear ground into black on black.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue, alpha] = image.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|value| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8))
    })
}

/// Whether the pixel data reaches its end marker. The decoder fills in what is missing with grey, and says nothing.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    // Segments are skipped by their length, since one may hold a thumbnail with an end marker of its own.
    while let [0xFF, 0xC0..=0xD9 | 0xDB..=0xFE, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|pair| pair == b"\xFF\xD9")
}

fn longest_side(image: &DynamicImage) -> u32 {
    image.width().max(image.height())
}

impl Picture {
    fn of(image: &DynamicImage, format: ImageFormat, bytes: Vec<u8>) -> Self {
        Self { media_type: format.to_mime_type(), bytes, width: image.width(), height: image.height() }
    }
}
