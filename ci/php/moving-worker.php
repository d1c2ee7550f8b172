<?php
// A worker on an original's stock client, with locks, cas loops, counters and sessions, that is moved while it runs.
// Usage: php moving-worker.php AUTOLOADER NUMBER FILE
// FILE holds the address to use, and the worker ends when it is gone. It prints a line for each call:
// when it began and ended, the command, the key, and in hex the old value, the new one and the reply, or "-".
declare(strict_types=1);

require __DIR__ . '/stock-client.php';

const LOCK = 0, ACCOUNT = 1, LIST_KEY = 2, COUNTER = 3, FIRST_SESSION = 100;
const METHODS = ['get' => '__get', 'set' => '__set', 'delete' => '__unset'];

/**
 * @param mixed ...$values
 * @return mixed
 */
function call(object $client, string $command, int $key, ...$values)
{
    [$began, $reply] = [hrtime(true), '-'];
    try {
        $result = $client->{METHODS[$command] ?? $command}("k$key", ...$values);
        $reply = bin2hex(serialize(in_array($command, ['set', 'delete'], true) ? true : $result));
        return $result;
    } finally {
        $texts = array_map(fn ($value): string => bin2hex(serialize($value)), array_pad($values, -2, null));
        echo implode(' ', [$began, hrtime(true), $command, $key, ...$texts, $reply]), "\n";
    }
}

function work(object $client, int $number, int $round): void
{
    $session = FIRST_SESSION + 10 * $round + $number;
    call($client, 'get', $session);
    call($client, 'set', $session, ['user' => $number, 'score' => $round / 10]);
    call($client, 'add', COUNTER, 0);
    call($client, 'increment', COUNTER, 1);
    do {
        $list = call($client, 'get', LIST_KEY);
    } while (!call($client, 'cas', LIST_KEY, $list, array_slice([...$list ?? [], $session], -5)));
    if (call($client, 'add', LOCK, $session)) {
        call($client, 'set', ACCOUNT, call($client, 'get', ACCOUNT) + 1);
        call($client, 'delete', LOCK);
    }
    call($client, $round % 3 === 0 ? 'delete' : 'get', FIRST_SESSION + 10 * mt_rand(0, $round) + $number);
}

[, $autoloader, $number, $file] = $argv;
[$class, $client, $inUse] = [get_class(stockClient($autoloader, ['unused:1'])), null, null];
ini_set('display_errors', 'stderr');
for ($round = 0; $address = @file_get_contents($file); $round++) {
    if ($address !== $inUse) {
        [$client, $inUse] = [new $class([$address]), $address];
    }
    try {
        work($client, (int) $number, $round);
        usleep(2000);
    } catch (Exception $failure) {
        $inUse = null;
        usleep(200000);
    }
}
