import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';

const HEIGHT = 132;
const LEAST_SECONDS = 60;

interface Props {
  title: string;
  /** Seconds before now, as negative numbers, and the values then. */
  data: [times: number[], values: (number | null)[]];
  format: (value: number) => string;
  /** The name of a CSS variable. */
  colour: string;
  /** The top of the axis. Default: it follows the values. */
  top?: number;
}

const colourOf = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

function timeLabel(seconds: number): string {
  if (seconds === 0) return 'now';
  return seconds % 60 === 0 ? `−${-seconds / 60} min` : `−${-seconds} s`;
}

function optionsOf({ format, colour, top }: Props, width: number): uPlot.Options {
  const axis = { stroke: colourOf('--muted'), font: '11px system-ui, sans-serif', ticks: { show: false } };
  return {
    width,
    height: HEIGHT,
    padding: [10, 14, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, range: (_, least) => [Math.min(least, -LEAST_SECONDS), 0] },
      y: { range: (_, _least, most) => [0, top ?? (1.15 * most || 1)] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 64,
        grid: { show: false },
        incrs: [15, 30, 60, 120],
        values: (_, all) => all.map(timeLabel),
      },
      {
        ...axis,
        size: 44,
        space: 28,
        grid: { stroke: colourOf('--line'), width: 1 },
        values: (_, all) => all.map(format),
      },
    ],
    series: [{}, { stroke: colourOf(colour), fill: colourOf(`${colour}-soft`), width: 2, points: { show: false } }],
  };
}

export function Chart(props: Props): JSX.Element {
  const { title, data, format } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>();
  useEffect(() => {
    const element = frame.current as HTMLDivElement;
    const made = (plot.current = new uPlot(optionsOf(props, element.clientWidth), data, element));
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, []);
  useEffect(() => plot.current?.setData(data), [data]);

  const values = data[1].filter((value) => value !== null);
  const range =
    values.length > 0 ? `from ${format(Math.min(...values))} to ${format(Math.max(...values))}` : 'not known yet';
  return (
    <figure class="chart">
      <figcaption>{title}</figcaption>
      <div ref={frame} role="img" aria-label={`${title} in the last minutes: ${range}`} />
    </figure>
  );
}
