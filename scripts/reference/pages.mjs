// Writes the API reference, in docs/reference/api, from the doc comments of the public types.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { inRoot } from '../lib/paths.mjs';
import { StepError } from '../lib/run.mjs';
import { readDeclarations } from './declarations.mjs';

const FOLDER = 'docs/reference/api';
const NOTE = '<!-- `npm run api` writes this page from the doc comments in src/. -->';
const SECTIONS = { function: 'Functions', class: 'Classes', type: 'Types' };

/** Each of these has a page of its own, with a heading for every method. */
const OWN_PAGES = ['Dataset', 'ops'];

const pageOf = (name) => `${path.basename(name).toLowerCase()}.md`;
const blocks = (...parts) => parts.flat(Infinity).filter(Boolean).join('\n\n');
const fenced = (lines) => `\`\`\`ts\n${lines.join('\n')}\n\`\`\``;
const row = (cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
const table = (head, rows) => rows.length > 0 && [head, head.map(() => '---'), ...rows].map(row).join('\n');
const signatureOf = ({ head, result }) => (result ? `${head}: ${result}` : head);
const docOf = ({ doc, calls }) => doc ?? calls.find((call) => call.doc)?.doc ?? '';

/** `links` has the address of each exported type and class. */
function writerWith(links) {
  const code = (text) => {
    const link = links.get(/^\w+/.exec(text)?.[0]);
    return link ? `[\`${text}\`](${link})` : `\`${text}\``;
  };
  const typeOf = ({ type, calls }) => type ?? calls.map(signatureOf).join('; ');
  const fields = (title, members) =>
    table(
      [title, 'Type', 'Meaning'],
      members.map((one) => [`\`${one.name}${one.optional ? '?' : ''}\``, code(typeOf(one)), docOf(one)]),
    );
  const seeAlso = (lines) => {
    const names = new Set(lines.join().match(/\w+/g));
    const mentioned = [...names].filter((name) => links.has(name) && /Options$|Context$|Summary$/.test(name));
    return mentioned.length > 0 && `See ${mentioned.map(code).join(', ')}.`;
  };
  const callable = (level, owner, member, lineOf = signatureOf) => {
    const lines = [...new Set(member.calls.map((call) => owner + lineOf(call)))];
    const options = member.calls.find((call) => call.options.length > 0)?.options ?? [];
    return [`${level} ${owner}${member.name}`, fenced(lines), docOf(member), fields('Option', options), seeAlso(lines)];
  };
  const memberRow = (owner) => (member) => {
    const forms = member.calls?.map(signatureOf) ?? [`${member.name}: ${member.type}`];
    return [forms.map((form) => `\`${owner}${form}\``).join('<br>'), docOf(member)];
  };
  const classOf = ({ name, doc, constructors, statics, members }) => {
    const creators = constructors.length > 0 ? [{ calls: constructors }] : [];
    const rows = [...creators.map(memberRow('')), ...statics.map(memberRow(`${name}.`)), ...members.map(memberRow(''))];
    return [`### ${name}`, doc, table(['Member', 'Meaning'], rows), seeAlso(rows.map(([forms]) => forms))];
  };
  return {
    function: (item) => callable('###', '', item),
    class: classOf,
    type: ({ name, doc, alias, members }) => [`### ${name}`, doc, alias ? fenced([alias]) : fields('Field', members)],
    Dataset: ({ statics, members }) => [
      ['## Sources', statics.map((member) => callable('###', 'Dataset.', member))],
      ['## Methods', members.map((member) => callable('###', 'dataset.', member))],
    ],
    // What a built-in returns is only for the compiler to read.
    ops: ({ members }) => members.map((member) => callable('##', 'ops.', member, ({ head }) => head)),
  };
}

function pages() {
  const entries = readDeclarations();
  const linksFrom = ({ specifier, exports }) =>
    exports
      .filter(({ name }) => /^[A-Z]/.test(name) && !OWN_PAGES.includes(name))
      .map(({ name }) => [name, `${pageOf(specifier)}#${name.toLowerCase()}`]);
  const write = writerWith(new Map(entries.flatMap(linksFrom)));
  const page = (title, ...parts) => [`${FOLDER}/${pageOf(title)}`, `${blocks(NOTE, `# ${title}`, parts)}\n`];

  return entries.flatMap(({ specifier, exports }) => {
    const apart = exports.filter(({ name }) => OWN_PAGES.includes(name));
    const sections = Object.entries(SECTIONS).map(([kind, title]) => {
      const items = exports.filter((item) => item.kind === kind && !apart.includes(item));
      return items.length > 0 && [`## ${title}`, items.map(write[kind])];
    });
    const pointers = apart.map(({ name }) => `[\`${name}\`](${pageOf(name)}) has a page of its own.`).join(' ');
    return [
      page(specifier, `What you can import from \`'${specifier}'\`. ${pointers}`.trim(), sections),
      ...apart.map((item) => page(item.name, item.doc, write[item.name](item))),
    ];
  });
}

export function renewReference() {
  mkdirSync(inRoot(FOLDER), { recursive: true });
  for (const [file, text] of pages()) writeFileSync(inRoot(file), text);
}

export function checkReference() {
  const isStale = ([file, text]) => !existsSync(inRoot(file)) || readFileSync(inRoot(file), 'utf8') !== text;
  const stale = pages().filter(isStale);
  if (stale.length > 0)
    throw new StepError(`the types differ from ${stale.map(([file]) => file).join(', ')}. Run \`npm run api\``);
}
