//! From a page's glyphs to its lines, in the order in which they are drawn.

use hayro_interpret::font::{Glyph, GlyphRun, PositionedGlyph};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::Pdf;
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, TransformExt, interpret_page,
};
use itertools::Itertools;
use unicode_bidi::ParagraphBidiInfo;
use unicode_normalization::UnicodeNormalization;

/// Glyphs are drawn in thousandths of the font's size.
const EM: f64 = 1000.0;
/// A gap of this share of the font's size parts two words.
const SPACE: f64 = 0.14;

pub(super) struct Line {
    pub(super) text: String,
    /// Of its baseline, from the top of the page.
    pub(super) y: f64,
    /// Of the font that most of it is set in.
    pub(super) size: f64,
    /// Whether it is in the top or the bottom fifth of the page.
    pub(super) is_near_edge: bool,
}

/// One glyph as it was drawn.
struct Mark {
    text: String,
    start: Point,
    end: Point,
    /// The direction of its baseline.
    along: Vec2,
    size: f64,
    /// Whether a space was drawn before it. Ghostscript also draws spaces of no width, within words.
    follows_space: bool,
}

#[derive(Default)]
struct Typist {
    lines: Vec<Vec<Mark>>,
    has_space: bool,
    /// For each open span of marked content, the text that its glyphs stand for, if it says.
    spans: Vec<Option<String>>,
    /// Glyphs that stand for no known character.
    unknown: usize,
}

/// Each page's lines, and how many glyphs stand for no known character.
pub(super) fn lines(pdf: &Pdf) -> (Vec<Vec<Line>>, usize) {
    let (cache, mut typist, mut pages) = (InterpreterCache::new(), Typist::default(), Vec::new());
    for page in pdf.pages().iter() {
        let (width, height) = page.render_dimensions();
        let (upright, whole) = (
            page.initial_transform(true).to_kurbo(),
            Rect::new(0.0, 0.0, width.into(), height.into()),
        );
        let mut context =
            Context::new(upright, whole, &cache, pdf.xref(), InterpreterSettings::default());
        typist.spans.clear();
        interpret_page(page, &mut context, &mut typist);
        let lines =
            std::mem::take(&mut typist.lines).into_iter().map(|marks| line(marks, height.into()));
        pages.push(lines.filter(|line| !line.text.is_empty()).collect());
    }
    (pages, typist.unknown)
}

impl Typist {
    fn add(&mut self, text: String, place: Affine, advance: f64) {
        if !text.is_empty() && text.trim().is_empty() {
            self.has_space = true;
            return;
        }
        let [start, end, along, up] =
            [(0.0, 0.0), (advance, 0.0), (EM, 0.0), (0.0, EM)].map(|at| place * Point::from(at));
        let (along, size, follows_space) = (
            (along - start).normalize(),
            (up - start).hypot(),
            std::mem::take(&mut self.has_space),
        );
        let mark = Mark { text, start, end, along, size, follows_space };
        let is_beside =
            |last: &Mark| along.cross(start - last.end).abs() < 0.6 * size.max(last.size);
        let is_overprinted =
            |last: &Mark| (start - last.start).hypot() < 0.1 * size && mark.text == last.text;
        match self.lines.last_mut().filter(|line| line.last().is_some_and(is_beside)) {
            Some(line) if line.last().is_some_and(is_overprinted) => {}
            Some(line) => line.push(mark),
            None => self.lines.push(vec![mark]),
        }
    }
}

fn line(mut marks: Vec<Mark>, page_height: f64) -> Line {
    // Right-to-left text is drawn in any order. It is first put as it is seen, and then as it is read.
    let is_rtl = |text: &str| !text.is_ascii() && ParagraphBidiInfo::new(text, None).has_rtl();
    let has_rtl = marks.iter().any(|mark| is_rtl(&mark.text));
    if has_rtl {
        marks.sort_by(|a, b| a.start.x.total_cmp(&b.start.x));
        marks
            .iter_mut()
            .filter(|mark| is_rtl(&mark.text))
            .for_each(|mark| mark.text = mark.text.chars().rev().collect());
    }
    let mut seen = marks[0].text.clone();
    for (last, mark) in marks.iter().tuple_windows() {
        let gap = mark.along.dot(mark.start - last.end) / mark.size;
        let within_word =
            if mark.follows_space && !has_rtl { -SPACE..SPACE / 2.0 } else { -2.0..SPACE };
        // TeX draws an accent, and then its letter under it.
        if let Some(accent) = seen.chars().next_back().and_then(combining).filter(|_| gap < -0.2) {
            seen.pop();
            seen.extend(mark.text.replace('ı', "i").chars().chain([accent]).nfc());
        } else {
            seen.extend((!within_word.contains(&gap) && !mark.text.is_empty()).then_some(' '));
            seen += &mark.text;
        }
    }
    let read = if has_rtl {
        ParagraphBidiInfo::new(&seen, None).reorder_line(0..seen.len())
    } else {
        seen.as_str().into()
    };
    let mut text = String::new();
    for character in read.trim().chars() {
        match character {
            // Ligatures, and the joined forms of Arabic letters.
            '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' => text.extend(character.nfkc()),
            _ => text.push(character),
        }
    }
    let middle = marks.len() / 2;
    let (_, usual, _) = marks.select_nth_unstable_by(middle, |a, b| a.size.total_cmp(&b.size));
    Line {
        text,
        y: usual.start.y,
        size: usual.size,
        is_near_edge: !(0.2..0.8).contains(&(usual.start.y / page_height)),
    }
}

fn combining(accent: char) -> Option<char> {
    let marks = "\u{300}\u{301}\u{302}\u{303}\u{308}\u{30a}\u{30c}\u{327}";
    "`´ˆ˜¨˚ˇ¸".chars().zip(marks.chars()).find(|own| own.0 == accent).map(|own| own.1)
}

impl Device<'_> for Typist {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, '_>, props: DrawProps<'_>, mode: &DrawMode) {
        let place = |glyph: &PositionedGlyph| props.transform * glyph.transform();
        // Text that is both filled and outlined comes twice.
        let ends = run.glyphs().last().zip(self.lines.last().and_then(|line| line.last()));
        if matches!(mode, DrawMode::Stroke(_))
            && ends.is_some_and(|(own, last)| place(own) * Point::ZERO == last.start)
        {
            return;
        }
        for glyph in run.glyphs() {
            let advance = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            // The first glyph of a span takes all its text.
            let text = match (self.spans.iter_mut().flatten().next(), glyph.as_unicode()) {
                (Some(actual), _) => std::mem::take(actual),
                (_, Some(BfString::Char(character))) => character.into(),
                (_, Some(BfString::String(text))) => text,
                (_, None) => {
                    self.unknown += 1;
                    continue;
                }
            };
            self.add(text, place(glyph), advance.map_or(EM / 2.0, f64::from));
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual = properties.and_then(|own| own.get::<object::String>(b"ActualText"));
        self.spans
            .push(actual.map(|own| encoding_rs::WINDOWS_1252.decode(own.as_bytes()).0.into()));
    }

    fn end_marked_content(&mut self) {
        self.spans.pop();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'_>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'_, '_>, _: ImageDrawProps<'_>) {}
    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'_>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
