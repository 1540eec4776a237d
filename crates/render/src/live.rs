//! The screen of `watch`: nodes by their ports, and the incidents.

use std::cmp::Reverse;
use std::collections::HashMap;

use railcheck_model::*;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

use crate::incidents::{clock, during};
use crate::page::printable;

const LEAST_CELL: usize = 7;
const MOST_NAME: usize = 24;

#[derive(Default)]
pub struct Screen {
    pub first_row: usize,
    /// The last warning.
    pub message: Option<String>,
}

fn tone(verdict: Verdict) -> Style {
    Style::new().bold().fg(match verdict {
        Verdict::Good => Color::Green,
        Verdict::Fair => Color::Yellow,
        Verdict::Unknown => Color::Cyan,
        Verdict::Bad => Color::Red,
    })
}

/// So that colour is never alone.
fn mark(verdict: Verdict) -> char {
    match verdict {
        Verdict::Bad => '!',
        Verdict::Fair => '~',
        Verdict::Unknown | Verdict::Good => '?',
    }
}

fn padded(text: &str, width: usize) -> String {
    format!("{:<width$.most$}", printable(text), most = width - 1)
}

impl Screen {
    pub fn draw(&mut self, frame: &mut Frame, view: &WatchView) {
        let incidents = incident_lines(view);
        let height = (incidents.len() as u16 + 1).min(frame.area().height / 2);
        let parts = [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(height), Constraint::Length(1)];
        let [top, grid, list, bottom] = Layout::vertical(parts).areas(frame.area());
        frame.render_widget(heading(view), top);
        self.draw_nodes(frame, grid, view);
        frame.render_widget(
            Paragraph::new(incidents).block(Block::new().borders(Borders::TOP).title("Incidents ")),
            list,
        );
        let warning =
            view.store_failure.as_ref().map(|why| format!("nothing is being stored: {why}")).or(self.message.clone());
        let keys = "q or Ctrl-C: end with a report   arrows: scroll   traffic in b/s   - unused   ? unread".dim();
        frame.render_widget(warning.map_or(keys, |text| Span::styled(printable(&text), tone(Verdict::Fair))), bottom);
    }

    /// The nodes that have trouble come first.
    fn draw_nodes(&mut self, frame: &mut Frame, area: Rect, view: &WatchView) {
        let mut worst: HashMap<String, Verdict> = HashMap::new();
        for (node, verdict) in
            view.open.iter().flat_map(|incident| incident.node_names().into_iter().map(|node| (node, incident.verdict)))
        {
            worst.entry(node).and_modify(|known| *known = verdict.max(*known)).or_insert(verdict);
        }
        let mut nodes: Vec<&NodeView> = view.nodes.iter().collect();
        nodes.sort_by_key(|node| Reverse(worst.get(&node.name)));
        let rows = usize::from(area.height.saturating_sub(1));
        self.first_row = self.first_row.min(nodes.len().saturating_sub(rows));
        let nodes = &nodes[self.first_row..nodes.len().min(self.first_row + rows)];
        let name_width = nodes.iter().map(|node| node.name.chars().count()).max().unwrap_or(0).clamp(4, MOST_NAME) + 3;
        let gpus = nodes.iter().map(|node| devices(node, false).count()).max().unwrap_or(0);
        let gpu_width = if gpus > 0 { gpus.max(4) + 2 } else { 0 };
        let columns = columns(nodes, usize::from(area.width).saturating_sub(name_width + gpu_width));
        let mut titles = padded("node", name_width) + &if gpus > 0 { padded("GPUs", gpu_width) } else { String::new() };
        titles.extend(columns.iter().map(|(name, width)| padded(name, *width)));
        let mut lines = vec![Line::from(titles + "jobs").dim()];
        for node in nodes {
            let verdict = worst.get(&node.name).copied();
            let name =
                format!("{}{}", node.name, verdict.map(|verdict| format!(" {}", mark(verdict))).unwrap_or_default());
            let mut line = Line::from(Span::styled(padded(&name, name_width), verdict.map_or(Style::new(), tone)));
            if node.is_current {
                let cells: Vec<Span> = devices(node, false).map(|(_, gpu)| gpu_cell(gpu)).collect();
                let rest = gpu_width - cells.len();
                line.extend(cells.into_iter().chain([Span::from(" ".repeat(rest))]));
                let link = |name: &String| devices(node, true).find(|(own, _)| own == name).map(|(_, link)| link);
                line.extend(columns.iter().map(|(name, width)| link_cell(link(name), *width)));
                line.push_span(printable(&node.jobs.join(", ")));
            } else {
                let text = node
                    .last_sample
                    .map_or("no sample yet".to_owned(), |time| format!("no sample since {}", clock(time, "%T")));
                line.push_span(Span::styled(text, tone(verdict.unwrap_or(Verdict::Unknown))));
            }
            lines.push(line);
        }
        frame.render_widget(Paragraph::new(lines), area);
    }
}

fn devices(node: &NodeView, are_links: bool) -> impl Iterator<Item = (String, &DeviceView)> {
    let all = node.devices.iter().map(|device| (&node.layout.parts[device.part], device));
    all.filter(move |(part, _)| part.is_link() == are_links).map(|(part, device)| (part.to_string(), device))
}

/// Each link's name and width. Where room is short, those with trouble come first, and unused ones last.
fn columns(nodes: &[&NodeView], room: usize) -> Vec<(String, usize)> {
    let mut columns: Vec<(String, (Option<Verdict>, bool))> = Vec::new();
    for (name, link) in nodes.iter().flat_map(|node| devices(node, true)) {
        let interest = (link.verdict, link.state != DeviceState::Unused);
        match columns.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => *known = interest.max(*known),
            None => columns.push((name, interest)),
        }
    }
    let width = |name: &String| (name.chars().count() + 1).max(LEAST_CELL);
    if columns.iter().map(|(name, _)| width(name)).sum::<usize>() > room {
        columns.sort_by_key(|(_, interest)| Reverse(*interest));
    }
    columns.into_iter().map(|(name, _)| (name.clone(), width(&name))).collect()
}

fn gpu_cell(gpu: &DeviceView) -> Span<'static> {
    match (gpu.verdict, gpu.state) {
        (Some(verdict), _) => Span::styled(mark(verdict).to_string(), tone(verdict)),
        (None, DeviceState::Up) => "o".green(),
        (None, _) => Span::styled("?", tone(Verdict::Unknown)),
    }
}

fn link_cell(link: Option<&DeviceView>, width: usize) -> Span<'static> {
    let Some(link) = link else { return Span::from(" ".repeat(width)) };
    let (text, style) = match link.state {
        DeviceState::Up => (short_rate(link.bits_per_s.unwrap_or(0.0)), Style::new().green()),
        DeviceState::Down => ("DOWN".to_owned(), tone(Verdict::Bad)),
        DeviceState::Unused if link.verdict.is_some() => ("DOWN".to_owned(), tone(Verdict::Bad)),
        DeviceState::Unused => ("-".to_owned(), Style::new().dim()),
        DeviceState::Unread => ("?".to_owned(), tone(Verdict::Unknown)),
    };
    match link.verdict {
        Some(verdict) => Span::styled(padded(&format!("{text}{}", mark(verdict)), width), tone(verdict)),
        None => Span::styled(padded(&text, width), style),
    }
}

/// Such as "187M".
fn short_rate(bits: f64) -> String {
    let unit = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| bits >= *size);
    unit.map_or("0".to_owned(), |(size, letter)| format!("{:.0}{letter}", bits / size))
}

fn heading(view: &WatchView) -> Line<'static> {
    let silent = view.nodes.iter().filter(|node| !node.is_current).count();
    let state = match view.open.iter().map(|incident| incident.verdict).max() {
        Some(worst) => Span::styled(counted(view.open.len(), "open incident"), tone(worst)),
        None if silent > 0 => Span::styled(format!("waiting for {}", counted(silent, "node")), tone(Verdict::Unknown)),
        None => Span::styled("no open incident", tone(Verdict::Good)),
    };
    let (nodes, span) = (counted(view.nodes.len(), "node"), span_text(seconds_between(view.since, view.now)));
    Line::from(vec![
        "railcheck watch".bold(),
        format!("  {nodes} for {span}, at {}   ", clock(view.now, "%T %Z")).into(),
        state,
    ])
}

fn incident_lines(view: &WatchView) -> Vec<Line<'static>> {
    let line = |incident: &Incident| {
        let (state, style) = match incident.end {
            None => (incident.verdict.name().to_uppercase(), tone(incident.verdict)),
            Some(_) => ("cleared".to_owned(), Style::new().dim()),
        };
        let text = printable(&format!("{} {}{}", clock(incident.start, "%T"), incident.summary, during(incident)));
        Line::from(vec![Span::styled(format!("{state:<8}"), style), text.into()])
    };
    let mut open: Vec<&Incident> = view.open.iter().collect();
    open.sort_by_key(|incident| Reverse((incident.verdict, incident.start)));
    let lines: Vec<Line> = open.into_iter().chain(&view.closed).map(line).collect();
    if lines.is_empty() { vec![Line::from("None so far.").dim()] } else { lines }
}
