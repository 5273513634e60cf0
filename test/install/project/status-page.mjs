// Prints what the local service's status page serves.
import { Dataset } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';

const dashboardPort = await pickUnusedPort();
await Dataset.range(3).distribute({ service: 'local', dashboardPort }).toArray();
const get = (path) => fetch(`http://127.0.0.1:${dashboardPort}/${path}`);
const parts = (await (await get('')).text()).match(/page\.\w+/g);
const statuses = await Promise.all(parts.map(async (name) => `${name} ${(await get(name)).status}`));
console.log(JSON.stringify({ statuses, workers: (await (await get('status.json')).json()).workers.length }));
