// Lists the visible text whose contrast is below WCAG 2's 4.5:1 (success criterion 1.4.3).
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of layers) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c <= 10 ? c / 255 / 12.92 : ((c / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const faint = new Set();
  for (const node of document.body.querySelectorAll('*')) {
    const text = node.placeholder || [...node.childNodes].filter((child) => child instanceof Text).map((child) => child.data).join('').trim();
    if (!text || !node.checkVisibility() || node.ariaDisabled === 'true') continue;
    const layers = [];
    let opacity = 1;
    for (let n = node; n; n = n.parentElement) {
      layers.unshift(getComputedStyle(n).backgroundColor);
      opacity *= getComputedStyle(n).opacity;
    }
    const ink = `color-mix(in srgb, ${getComputedStyle(node, node.placeholder ? '::placeholder' : null).color} ${100 * opacity}%, transparent)`;
    const [dark, light] = [luminance(layers), luminance([...layers, ink])].sort((a, b) => a - b);
    const ratio = (light + 0.05) / (dark + 0.05);
    if (ratio < 4.5) faint.add(`${text.slice(0, 30)} (${ratio.toFixed(2)})`);
  }
  return [...faint].join(', ');
})()
